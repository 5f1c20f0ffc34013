"""The ConfigStore as YAML, in the shape of schemas/bound-store.ts."""

import dataclasses
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigNode, ConfigStore
from omegaconf import DictConfig, ListConfig, Node, OmegaConf, _utils

_PLAIN = {int: "int", float: "float", bool: "bool", str: "str", Path: "path"}


def store_text(config_path: str | None, config_name: str | None) -> str:
    classes = _Classes()
    configs = {
        path: {**({"package": stored.package} if stored.package else {}), "value": classes.value_of(stored.node)}
        for path, stored in sorted(_stored_in(ConfigStore.instance().repo), key=lambda entry: entry[0])
        if stored.provider != "hydra" and not path.startswith(("hydra/", "_dummy_empty_config_"))
    }
    document = {"config_path": config_path, "config_name": config_name, "configs": configs, "classes": classes.written}
    # OmegaConf's dumper quotes text that it would read as a number, such as "1e3".
    dumper: Any = type("Dumper", (_utils.get_omega_conf_dumper(),), {"ignore_aliases": lambda *_: True})
    return str(
        yaml.dump(document, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    )


def plain_scalar(value: Any) -> Any:
    """A value as a plan holds it."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return str(value) if isinstance(value, Path) else value


def _stored_in(group: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, ConfigNode]]:
    for name, entry in group.items():
        if isinstance(entry, dict):
            yield from _stored_in(entry, f"{prefix}{name}/")
        else:
            yield prefix + name.removesuffix(".yaml"), entry


class _Classes:
    """Describes each dataclass once, when a value or a type first names it."""

    def __init__(self) -> None:
        self.written: dict[str, dict[str, Any]] = {}
        self._names: dict[type, str] = {}

    def value_of(self, node: Any) -> Any:
        """An instance names its class, and lists the fields that are not at their defaults."""
        content = node._value()
        if isinstance(content, Node):  # A union holds the node of one of its types.
            return self.value_of(content)
        if isinstance(node, ListConfig) and isinstance(content, list):
            return [self.value_of(item) for item in content]
        if not isinstance(node, DictConfig) or not isinstance(content, dict):
            return plain_scalar(content)
        values = {plain_scalar(key): self.value_of(child) for key, child in content.items()}
        if not _utils.is_structured_config(node._metadata.object_type):
            return values
        name = self._described(node._metadata.object_type)
        defaults = {key: repr(field["default"]) for key, field in self.written[name]["fields"].items()}
        return {"$class": name, **{key: value for key, value in values.items() if defaults.get(key) != repr(value)}}

    def _described(self, cls: Any) -> str:
        name = self._name_of(cls)
        if name not in self.written:
            bases = [self._name_of(base) for base in cls.__mro__[1:] if _utils.is_structured_config(base)]
            frozen = dataclasses.is_dataclass(cls) and _utils.is_structured_config_frozen(cls)
            fields: dict[str, Any] = {}
            self.written[name] = {
                **({"bases": bases} if bases else {}),
                **({"frozen": True} if frozen else {}),
                "fields": fields,
            }
            for key, child in OmegaConf.structured(cls)._value().items():
                fields[key] = {"type": self._type_of(child._metadata.type_hint), "default": self.value_of(child)}
        return name

    def _name_of(self, cls: type) -> str:
        """hydra-zen makes many classes of one name, which are numbered."""
        if cls not in self._names:
            alike = sum(other.__name__ == cls.__name__ for other in self._names)
            self._names[cls] = f"{cls.__name__}~{alike + 1}" if alike else cls.__name__
        return self._names[cls]

    def _type_of(self, hint: Any) -> Any:
        is_optional, required = _utils._resolve_optional(hint)
        described = self._required_type_of(required)
        return {"optional": described} if is_optional and described != "any" else described

    def _required_type_of(self, hint: Any) -> Any:
        if _utils.is_union_annotation(hint):
            members = [self._type_of(member) for member in hint.__args__]
            return "any" if "any" in members else {"union": members}
        if _utils.is_structured_config(hint):
            return {"class": self._described(hint)}
        if _utils.is_dict_annotation(hint):
            return {"dict": self._type_of(_utils.get_dict_key_value_types(hint)[1])}
        if _utils.is_list_annotation(hint) or _utils.is_tuple_annotation(hint):
            return {"list": self._type_of(_utils.get_list_element_type(hint))}
        if isinstance(hint, type) and issubclass(hint, Enum):
            # An integer chooses a member by its value.
            numbers = {name: one.value if type(one.value) is int else None for name, one in hint.__members__.items()}
            return {"enum": hint.__name__, "members": numbers}
        return _PLAIN.get(hint, "any")
