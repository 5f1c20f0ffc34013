"""Builds objects from `_target_` nodes, as Hydra does."""

import difflib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recipe_worker.errors import UserError
from recipe_worker.job import current_job

_DIRECTIVES = ("_target_", "_partial_", "_recursive_", "_convert_")


class InstantiationError(Exception):
    """The user's own code failed while a node was built, so its traceback is worth seeing."""


def instantiate(node: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Creates the object for each config section in `node` that has a `_target_`, innermost first, as Hydra does.

    `args` replace the `_args_` of `node`, and `kwargs` are merged into its other keys.

    Containers are always plain dicts and lists, as under Hydra's `_convert_: all`.
    """
    job = current_job()
    path = _path_to(node, job.plan["config"]) if job and "plan" in vars(job) else None
    node = _as_plain(node)
    if isinstance(node, Mapping):
        node = _merged(node, {**kwargs, "_args_": list(args)} if args else kwargs)
    return _build(node, path or ())


def locate(name: Any, key: str) -> Any:
    """The callable that a dotted name stands for. `key` says where the name was written."""
    found = name
    if isinstance(name, str):
        try:
            found = _import(name)
        except _NotFound as error:
            raise UserError(f"{key}: cannot find {name}: {error}{_name_clash(name)}") from None
        except Exception as error:
            raise InstantiationError(f"{key}: importing {name} failed: {_worded(error)}") from error
    if not callable(found):
        raise UserError(f"{key}: {name} cannot be called: it is of type {type(found).__name__}")
    return found


def _build(node: Any, path: tuple[Any, ...]) -> Any:
    if type(node) in (list, tuple):
        return type(node)(_build(item, (*path, index)) for index, item in enumerate(node))
    if type(node) is not dict:  # A subclass, such as a state dict, is an object to pass on untouched.
        return node
    if "_target_" not in node:
        return {key: _build(value, (*path, key)) for key, value in node.items()}

    for flag in ("_partial_", "_recursive_"):
        if not isinstance(node.get(flag, True), bool):
            raise UserError(f"{_dotted(*path, flag)}: must be true or false, not {node[flag]!r}")
    target = locate(node["_target_"], _dotted(*path, "_target_"))
    kwargs = {key: node[key] for key in node if key not in _DIRECTIVES}
    if node.get("_recursive_", True):
        kwargs = {key: _build(value, (*path, key)) for key, value in kwargs.items()}
    args = kwargs.pop("_args_", ())
    if not isinstance(args, list | tuple):
        raise UserError(f"{_dotted(*path, '_args_')}: must be a list, not {args!r}")
    if node.get("_partial_"):
        return functools.partial(target, *args, **kwargs)
    try:
        return target(*args, **kwargs)
    except UserError:
        raise
    except Exception as error:
        message = f"{_dotted(*path)}: calling {node['_target_']} failed: {_worded(error)}"
        entered_target = error.__traceback__ and error.__traceback__.tb_next
        raise (InstantiationError if entered_target else UserError)(message) from error


class _NotFound(Exception):
    """The name itself is wrong, as opposed to something that its module does."""


def _import(name: str) -> Any:
    parts = name.replace(":", ".").split(".")
    if not all(parts):
        raise _NotFound("write a dotted name, such as my_project.models.Net")
    found: Any = None
    for count, part in enumerate(parts, 1):
        if count > 1 and hasattr(found, part):
            found = getattr(found, part)
        elif count > 1 and not hasattr(found, "__path__"):
            owner = ".".join(parts[: count - 1])
            raise _NotFound(f"AttributeError: {owner!r} has no attribute {part!r}{_suggestion(part, found)}")
        else:
            module = ".".join(parts[:count])
            try:
                found = importlib.import_module(module)
            except ModuleNotFoundError as error:
                if error.name != module:
                    raise
                raise _NotFound(_worded(error) + _suggestion(part, found)) from error
    return found


def _suggestion(wanted: str, owner: Any) -> str:
    submodules = [module.name for module in pkgutil.iter_modules(getattr(owner, "__path__", []))]
    nearest = difflib.get_close_matches(wanted, [*dir(owner), *submodules], n=1)
    return f". Did you mean {nearest[0]}?" if nearest and owner is not None else ""


def _name_clash(name: str) -> str:
    """A folder such as `code/` or `test/` loses to an installed module of its name, unless it has an `__init__.py`."""
    top = name.partition(".")[0]
    own, taken = Path(top).absolute(), getattr(sys.modules.get(top), "__file__", None)
    if not taken or not own.is_dir() or Path(taken).is_relative_to(own):
        return ""
    return f"\n{top} is {taken} here, and not the project's folder {top}/. Give that an __init__.py, or another name"


def _as_plain(node: Any) -> Any:
    omegaconf = sys.modules.get("omegaconf")
    if omegaconf and omegaconf.OmegaConf.is_config(node):
        return omegaconf.OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    return node


def _merged(node: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    merged = dict(node)
    for key, value in changes.items():
        both = type(value) is dict and type(merged.get(key)) is dict
        merged[key] = _merged(merged[key], value) if both else value
    return merged


def _path_to(node: Any, tree: Any) -> tuple[Any, ...] | None:
    """Where a node lies in the config, so that errors name it when a program builds the parts one by one."""
    if node is tree:
        return ()
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for key, child in children:
        if (rest := _path_to(node, child)) is not None:
            return (key, *rest)
    return None


def _dotted(*path: Any) -> str:
    return ".".join(map(str, path)) or "config"


def _worded(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
