"""Finds every argument that a class or a function takes, also those that `**kwargs` pass on."""

import ast
import builtins
import contextlib
import dataclasses
import functools
import inspect
import sys
import typing
from dataclasses import dataclass, field, replace
from inspect import Parameter
from typing import Annotated, Any

from recipe_worker.signatures.docstrings import argument_docs
from recipe_worker.signatures.source import evaluate, keyword_use

UNSET: Any = object()

# From 3.14 an annotation is evaluated when it is read, which fails on a name imported only for type checkers.
_AS_WRITTEN: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _AS_WRITTEN = {"annotation_format": annotationlib.Format.FORWARDREF}


@dataclass
class Argument:
    name: str
    annotation: Any = UNSET
    module: str = ""
    """Where the names in the annotation are looked up."""
    default: Any = UNSET
    required: bool = False
    doc: str = ""
    position: int | None = None


@dataclass
class Arguments:
    named: dict[str, Argument] = field(default_factory=dict)
    open: bool = False
    """Whether it may take names other than these."""
    unnamed: list[str] = field(default_factory=list)
    """Those that can only be passed by position."""


def arguments_of(target: Any, seen: tuple[Any, ...] = ()) -> Arguments:
    if not inspect.isclass(target):
        bound_to = getattr(target, "__self__", None)
        return _of_function(target, bound_to if inspect.isclass(bound_to) else None, seen)
    if is_pydantic(target):
        found = _of_pydantic(target)
    elif is_typed_dict(target):
        found = _of_typed_dict(target)
    else:
        found = _of_method(target, "__init__", target.__mro__, seen)
    if not found.named and not found.unnamed and inspect.isfunction(target.__new__):
        found = _of_method(target, "__new__", target.__mro__, seen)
    if dataclasses.is_dataclass(target):
        _add_field_details(target, found)
    if any(base.__name__.lower() == "pretrainedconfig" for base in target.__mro__):
        # A config of Transformers stores any name as an attribute, so only a refusal here can show a misspelt one.
        extras = _of_method(target, "__post_init__", target.__mro__, seen).named
        found = Arguments(found.named | {name: extra for name, extra in extras.items() if name not in found.named})
    for base in target.__mro__[:-1]:
        _add_docs(found, base)
    return found


def is_pydantic(cls: type) -> bool:
    return any(base.__name__ == "BaseModel" for base in cls.__mro__) and hasattr(cls, "model_fields")


def is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _of_method(cls: type, name: str, bases: tuple[type, ...], seen: tuple[Any, ...]) -> Arguments:
    owner = next((base for base in bases if name in vars(base)), object)
    if owner is object:
        return Arguments(open=name != "__init__" or inspect.isbuiltin(vars(cls).get("__new__")))
    takes_self = name == "__new__" or not isinstance(vars(owner)[name], staticmethod | classmethod)
    return _of_function(getattr(owner, name), cls, seen, owner=owner, skip=int(takes_self))


def _of_function(
    function: Any, cls: type | None, seen: tuple[Any, ...], owner: type | None = None, skip: int = 0
) -> Arguments:
    if function in seen:
        return Arguments()
    try:
        parameters = list(inspect.signature(function, **_AS_WRITTEN).parameters.values())
    except (TypeError, ValueError):
        return Arguments(open=True)
    module = getattr(owner or inspect.unwrap(function), "__module__", "")
    found = Arguments()
    for position, parameter in enumerate(parameters, -skip):
        name, kind = parameter.name, parameter.kind
        if kind is Parameter.VAR_KEYWORD:
            rest = _of_kwargs(function, parameter, module, cls, owner, (*seen, function))
            found.open = rest.open
            found.named |= {
                key: replace(one, position=None) for key, one in rest.named.items() if key not in found.named
            }
        elif position >= 0 and kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            place = None if kind is Parameter.KEYWORD_ONLY else position
            annotation, default = (
                UNSET if one is Parameter.empty else one for one in (parameter.annotation, parameter.default)
            )
            found.named[name] = Argument(name, annotation, module, default, default is UNSET, position=place)
        elif position >= 0 or kind is Parameter.VAR_POSITIONAL:
            found.unnamed.append(f"*{name}" if kind is Parameter.VAR_POSITIONAL else name)
    _add_docs(found, function)
    return found


def _of_kwargs(
    function: Any, kwargs: Parameter, module: str, cls: type | None, owner: type | None, seen: tuple[Any, ...]
) -> Arguments:
    annotation = evaluate(kwargs.annotation, module) if isinstance(kwargs.annotation, str) else kwargs.annotation
    if str(typing.get_origin(annotation)).endswith(".Unpack"):
        return arguments_of(typing.get_args(annotation)[0], seen)

    use = keyword_use(inspect.unwrap(function), kwargs.name)
    found = Arguments(open=not use.calls and (use.other_uses > 0 or not use.names))
    passed_untouched = len(use.calls) == 1 and not use.other_uses
    for call in use.calls:
        callee, implicit = _callee(call.func, module, cls, owner, seen)
        found.open |= callee.open
        given = {keyword.arg for keyword in call.keywords}
        positions = range(sum(not isinstance(one, ast.Starred) for one in call.args) - implicit)
        for name, argument in callee.named.items():
            if name not in given and argument.position not in positions:
                required = argument.required and passed_untouched and name not in use.names
                found.named.setdefault(name, replace(argument, required=required))
    for name in use.names:
        if not name.startswith("_"):
            found.named.setdefault(name, Argument(name))
    return found


def _callee(
    called: ast.expr, module: str, cls: type | None, owner: type | None, seen: tuple[Any, ...]
) -> tuple[Arguments, int]:
    """The arguments of what is called, and 1 if the call passes `self` by hand."""
    holder, _, method = ast.unparse(called).rpartition(".")
    if cls and holder.startswith("super("):
        start = cls.__mro__.index(owner or cls) + 1
        return _of_method(cls, method, cls.__mro__[start:], seen), 0
    if cls and holder in ("self", "cls"):
        return _of_method(cls, method, cls.__mro__, seen), 0
    if cls and (holder, method) == ("", "cls"):
        return arguments_of(cls, seen), 0
    with contextlib.suppress(KeyError, AttributeError):
        first, *rest = (holder if method == "__init__" else ast.unparse(called)).split(".")
        target = functools.reduce(getattr, rest, (vars(builtins) | vars(sys.modules[module]))[first])
        return arguments_of(target, seen), int(method == "__init__")
    return Arguments(open=True), 0


def _of_pydantic(model: Any) -> Arguments:
    found = Arguments(open=model.model_config.get("extra") == "allow")
    for name, info in model.model_fields.items():
        alias = info.validation_alias if isinstance(info.validation_alias, str) else info.alias
        argument = Argument(alias or name, module=model.__module__)
        found.named[argument.name] = _with_field_info(argument, info, info.annotation)
        if alias and (model.model_config.get("populate_by_name") or model.model_config.get("validate_by_name")):
            found.named[alias].required = False
            found.named[name] = replace(found.named[alias], name=name)
    return found


def _with_field_info(argument: Argument, info: Any, annotation: Any) -> Argument:
    return replace(
        argument,
        annotation=Annotated[(annotation, *info.metadata)] if info.metadata else annotation,
        default=UNSET if info.is_required() or info.default_factory else info.default,
        required=info.is_required(),
        doc=info.description or "",
    )


def _of_typed_dict(cls: Any) -> Arguments:
    found = Arguments()
    for name, annotation in cls.__annotations__.items():
        # Python cannot see `NotRequired` in an annotation that was left as text.
        required = name in cls.__required_keys__ and "NotRequired[" not in str(annotation)
        found.named[name] = Argument(name, annotation, cls.__module__, required=required)
    return found


def _add_field_details(cls: Any, found: Arguments) -> None:
    for declared in dataclasses.fields(cls):
        argument = found.named.get(declared.name)
        if argument is None:
            continue
        # A subclass inherits the field's object, so the last class to hold that one declared it.
        holders = [
            base for base in cls.__mro__ if getattr(base, "__dataclass_fields__", {}).get(declared.name) is declared
        ]
        if argument.annotation == declared.type:
            argument.module = holders[-1].__module__
        argument.doc = argument.doc or " ".join(str(declared.metadata.get("help", "")).split())
        if declared.default_factory is not dataclasses.MISSING:
            argument.default = UNSET
    for name, info in getattr(cls, "__pydantic_fields__", {}).items():
        found.named[name] = _with_field_info(Argument(name, module=cls.__module__), info, info.annotation)
        found.open = False


def _add_docs(found: Arguments, documented: Any) -> None:
    if all(argument.doc for argument in found.named.values()):
        return
    for name, doc in argument_docs(documented).items():
        if name in found.named:
            found.named[name].doc = found.named[name].doc or doc
