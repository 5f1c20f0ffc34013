"""Turns arguments and their annotations into plain data that says what a config may hold for each."""

import dataclasses
import enum
import inspect
import math
import numbers
import os
import re
import types
import typing
from collections import abc
from typing import Any

from recipe_worker.signatures.arguments import UNSET, Argument, arguments_of, is_pydantic, is_typed_dict
from recipe_worker.signatures.docstrings import summary
from recipe_worker.signatures.source import evaluate

Shape = dict[str, Any]

_SCALARS: dict[Any, list[str]] = {
    type(None): ["null"],
    bool: ["boolean"],
    int: ["integer"],
    float: ["float"],
    str: ["text"],
    numbers.Integral: ["integer"],
    numbers.Real: ["integer", "float"],
    numbers.Number: ["integer", "float"],
}
_LISTS = (list, tuple, set, frozenset, abc.Iterable, abc.Collection, abc.Sequence, abc.MutableSequence, abc.Set)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
# The modules whose classes pydantic makes from text or numbers.
_PARSED = ("pydantic", "pydantic_core", "datetime", "decimal", "uuid", "re", "ipaddress")
_LIMITS = ("ge", "gt", "le", "lt", "multiple_of", "min_length", "max_length")


def describe(name: str, target: Any) -> dict[str, Any]:
    found = arguments_of(target)
    constructor = vars(target).get("__init__") if inspect.isclass(target) else None
    first = next(iter(found.named.values()), None)
    return {
        "target": name,
        "doc": summary(target) or (summary(constructor) if inspect.isfunction(constructor) else ""),
        "parameters": [_parameter(argument, (target,)) for argument in found.named.values()],
        "unnamed": found.unnamed,
        "open": found.open,
        "partial": first is not None and _exists_only_in_the_job(first),
    }


def _exists_only_in_the_job(first: Argument) -> bool:
    """The parameters that an optimizer is given, or the optimizer that a scheduler is."""
    annotation = "" if first.annotation is UNSET else str(first.annotation)
    is_live = re.search(r"^$|Tensor|Parameter\b|ParamsT|Iterable|Optimizer\b", annotation)
    return first.required and first.name in ("params", "optimizer") and bool(is_live) and "Callable" not in annotation


def _parameter(argument: Argument, within: tuple[Any, ...]) -> dict[str, Any]:
    default = argument.default
    if argument.annotation is not UNSET:
        options = _shapes(argument.annotation, argument.module, within)
    elif type(default) in (bool, int, float, str):
        # `dropout=0` says nothing against 0.1.
        options = _shapes(int | float | None if type(default) is int else type(default) | None, "", within)
    else:
        options = [{"kind": "any"}]
    # Whatever the annotation says, the default is legal, as in `size: int = None`.
    if type(default) in _SCALARS and not any(_admits(option, default) for option in options):
        options += _shapes(type(default), "", within)
    shown = {} if default is UNSET else {"default": _shown(default)}
    return {"name": argument.name, "type": _union(options), "required": argument.required, "doc": argument.doc, **shown}


def _admits(shape: Shape, value: Any) -> bool:
    kinds = ["any", *_SCALARS[type(value)], *(["float"] if type(value) is int else [])]
    return shape["kind"] in kinds or value in shape.get("values", ()) or value in shape.get("members", {}).values()


def _shown(default: Any) -> str:
    """The same text in every process: no addresses, and sets in order."""
    if isinstance(default, enum.Enum):
        return str(default.name)
    if isinstance(default, set | frozenset):
        return repr(sorted(default, key=repr))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(default))


def _union(options: list[Shape]) -> list[Shape]:
    """Alternatives, of which a mapping can be meant as one at most."""
    if {"kind": "any"} in options:
        return [{"kind": "any"}]
    if {"kind": "mapping", "value": [{"kind": "any"}]} in options:
        options = [option for option in options if option["kind"] not in ("object", "section")]
    if sum(option["kind"] in ("object", "section", "mapping") for option in options) > 1:
        options = [
            {"kind": "object"} if option["kind"] == "section" and option["target"] else option for option in options
        ]
    values = [value for option in options for value in option.get("values", ())]
    literal = [{"kind": "literal", "values": list({repr(value): value for value in values}.values())}] if values else []
    others = [option for option in options if option["kind"] != "literal"]
    return literal + [option for index, option in enumerate(others) if option not in others[:index]]


def _shapes(annotation: Any, module: str, within: tuple[Any, ...]) -> list[Shape]:
    """`within` holds the classes and aliases that are being described, since some contain themselves."""

    def shapes(inner: Any) -> list[Shape]:
        return _shapes(inner, module, (*within, annotation))

    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in within:
        return [{"kind": "object" if inspect.isclass(annotation) and not issubclass(origin, dict) else "any"}]
    if annotation is None:
        return [{"kind": "null"}]
    if isinstance(annotation, str):
        return shapes(evaluate(annotation, module))
    if isinstance(annotation, typing.ForwardRef):
        return shapes(evaluate(annotation.__forward_arg__, module, getattr(annotation, "__extra_names__", None)))
    for wrapped in ("__supertype__", "__value__", "__bound__"):
        if not inspect.isclass(annotation) and getattr(annotation, wrapped, None) is not None:
            return shapes(getattr(annotation, wrapped))
    if isinstance(annotation, dataclasses.InitVar):
        return shapes(annotation.type)
    if origin is typing.Annotated:
        return [_limited(shape, arguments[1:]) for shape in shapes(arguments[0])]
    if origin in (typing.Union, types.UnionType) or re.search(r"\.(Final|(Not)?Required|ReadOnly)$", str(origin)):
        return [shape for argument in arguments or [Any] for shape in shapes(argument)]
    if str(origin).endswith(".Literal"):
        return [_literal(value) for value in arguments]
    if origin is tuple and arguments and arguments[-1] is not ...:
        return [{"kind": "tuple", "items": [_union(shapes(argument)) for argument in arguments]}]
    if origin in _LISTS:
        listed = {"kind": "list", "item": _union(shapes(arguments[0] if arguments else Any))}
        # A data loader is an iterable too.
        return [listed, {"kind": "object"}] if origin in (abc.Iterable, abc.Collection) else [listed]
    if origin in _MAPPINGS:
        return [{"kind": "mapping", "value": _union(shapes(arguments[1] if len(arguments) == 2 else Any))}]
    if origin in (Any, object) or not inspect.isclass(origin):
        return [{"kind": "any"}]
    return _shapes_of_class(origin, (*within, annotation))


def _shapes_of_class(cls: Any, within: tuple[Any, ...]) -> list[Shape]:
    if cls in _SCALARS:
        return [{"kind": kind} for kind in _SCALARS[cls]]
    if "<locals>" not in cls.__qualname__:
        if issubclass(cls, enum.Enum):
            return [_enum(cls, list(cls.__members__))]
        # Where there are subclasses, a config may hold any of them, each with arguments of its own.
        is_record = (dataclasses.is_dataclass(cls) or is_pydantic(cls)) and not cls.__subclasses__()
        if (is_record or is_typed_dict(cls)) and not (found := arguments_of(cls)).open:
            parameters = [_parameter(argument, within) for argument in found.named.values()]
            target = f"{cls.__module__}.{cls.__qualname__}" if is_record else None
            return [{"kind": "section", "target": target, "parameters": parameters}]
    if cls.__module__.partition(".")[0] in _PARSED and any(hasattr(outer, "__pydantic_fields__") for outer in within):
        return [{"kind": "any"}]
    # PyTorch takes a device's name wherever it takes a device.
    is_text = issubclass(cls, os.PathLike | str) or (cls.__module__, cls.__name__) == ("torch", "device")
    return [{"kind": "text"}, {"kind": "object"}] if is_text else [{"kind": "object"}]


def _literal(value: Any) -> Shape:
    if isinstance(value, enum.Enum):
        return _enum(type(value), [value.name])
    if value is None:
        return {"kind": "null"}
    is_plain = isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value))
    return {"kind": "literal", "values": [value]} if is_plain else {"kind": "object"}


def _enum(cls: Any, names: list[str]) -> Shape:
    members = {name: cls[name].value if isinstance(cls[name].value, str) else name for name in names}
    return {"kind": "enum", "name": f"{cls.__module__}:{cls.__qualname__}", "members": members}


def _limited(shape: Shape, notes: tuple[Any, ...]) -> Shape:
    """Adds the bounds that pydantic and annotated-types attach."""
    notes = (
        *notes,
        *(inner for note in notes if isinstance(getattr(note, "metadata", None), list) for inner in note.metadata),
    )
    names = {"integer": _LIMITS[:5], "float": _LIMITS[:5], "text": _LIMITS[5:], "list": _LIMITS[5:]}.get(
        shape["kind"], ()
    )
    bounds = ((name, getattr(note, name, None)) for note in notes for name in names)
    limits = {name: bound for name, bound in bounds if isinstance(bound, int | float) and math.isfinite(bound)}
    return {**shape, "limits": shape.get("limits", {}) | limits} if limits else shape
