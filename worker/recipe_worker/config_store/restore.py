"""Gives a sealed config the dataclasses that it was composed from, so that the program gets what Hydra gives."""

import copy
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from recipe_worker.config_store.describe import plain_scalar
from recipe_worker.errors import UserError
from recipe_worker.job import current_job

_ADVICE = "Run `recipe bind --hydra` on the program, and launch it again"


def patch(module: Any) -> None:
    """From now on, Hydra gives the sealed config the types of the stored configs that it was merged from.

    A defaults list could not do this. It would bring back deleted keys and the stored configs' own default choices,
    and refuse the keys that an override added.
    """
    load = module.ConfigLoaderImpl._load_single_config

    def load_typed(self: Any, default: Any, repo: Any) -> Any:
        job = current_job()
        loaded = repo.load_config(config_path=default.config_path) if default.primary else None
        if job is None or loaded is None or not loaded.path.startswith(f"file://{job.attempt_dir / 'config'}"):
            return load(self, default, repo)
        result = copy.copy(loaded)
        try:
            result.config = _merged(job.sealed["task"]["structured"])
            _assign_all(result.config, OmegaConf.to_container(loaded.config))
        except OmegaConfBaseException as error:
            raise UserError(f"the config does not fit the program's dataclasses: {error}\n{_ADVICE}") from error
        return result

    module.ConfigLoaderImpl._load_single_config = load_typed


def _merged(parts: list[dict[str, str]]) -> DictConfig:
    config = OmegaConf.create()
    for part in parts:
        try:
            node = ConfigStore.instance().load(f"{part['name']}.yaml").node
        except (HydraException, OSError) as error:
            raise UserError(f"the program no longer registers the config {part['name']}. {_ADVICE}") from error
        if isinstance(node, DictConfig):
            # Hydra's own flag, by which it removes the key even where a dataclass brings it back.
            node._set_flag("HYDRA_REMOVE_TOP_LEVEL_DEFAULTS", True)
        if part["package"]:
            placed = OmegaConf.create()
            OmegaConf.update(placed, part["package"], node, merge=False)
            node = placed
        config.merge_with(node)
    config._value().pop("hydra", None)
    return config


def _assign_all(node: Any, values: Any) -> None:
    """Makes a list or a mapping hold exactly these values, and keeps its types."""
    with flag_override(node, ["readonly", "struct"], False):
        if isinstance(node, ListConfig):
            if [_outline(item._value()) for item in node._value()] != [_outline(item) for item in values]:
                node.merge_with([type(item)() if isinstance(item, dict | list) else item for item in values])
            for index, item in enumerate(values):
                _assign(node, index, item)
            return
        # A plan's keys are text or integers, and a mapping's may be an enum's members.
        own = {str(plain_scalar(key)): key for key in node._value()}
        keys = [own.get(str(key), key) for key in values]
        for key, value in zip(keys, values.values(), strict=True):
            _assign(node, key, value)
        node.__dict__["_content"] = {node._validate_and_normalize_key(key): node._get_node(key) for key in keys}


def _assign(parent: Any, key: Any, value: Any) -> None:
    child = parent._get_node(key, validate_access=False)
    if not isinstance(value, dict | list):
        # An untyped field keeps a default that a plan holds as text, such as a Path.
        if child is None or repr(plain_scalar(child._value())) != repr(value):
            parent[key] = value
        return
    if child is None or type(child._value()) is not type(value):
        if child is not None:
            parent[key] = "???"
        parent.merge_with({key: type(value)()})  # Merging, unlike assigning, makes an instance of the field's class.
    _assign_all(parent._get_node(key), value)


def _outline(value: Any) -> Any:
    """A stored list keeps its items' classes, unless items with other keys have taken their place."""
    return sorted(map(str, value)) if isinstance(value, dict) else isinstance(value, list)
