"""A config as a command line."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from recipe_worker import late
from recipe_worker.errors import UserError
from recipe_worker.job import Job, secrets_in
from recipe_worker.tasks.argparse_values import EmptyListFlag, Verbatim, teach_argparse
from recipe_worker.template import as_argument, as_template

_YAML_WORDS = ("yes", "no", "on", "off")


def fill_arguments(job: Job, templates: list[str], path: str) -> list[str]:
    refuse_secrets(templates, path)
    return [as_word(value) for value in late.fill_all(templates, job.resolvers, path, null="")]


def refuse_secrets(node: Any, path: str = "") -> None:
    def refuse(text: str, key: str) -> None:
        for name in secrets_in(text):
            raise UserError(
                f"{key}: the secret {name} cannot go on a command line, which every user of the machine can read. "
                f'Write launcher: {{ env: {{ {name}: secret("{name}") }} }}, and have the program read that variable'
            )

    late.map_text(node, refuse, path)


def as_flags(config: dict[str, Any], switches: list[str]) -> list[str]:
    """`--key=value` for each leaf. A null is left out, and a list of scalars is spread as argparse's `nargs` wants."""
    flags: list[str] = []
    for key, value in _leaves(config):
        if key in switches:
            flags += [f"--{key}"] if value else []
        elif isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
            flags += [f"--{key}", *map(_as_item, value)] if value else [EmptyListFlag(f"--{key}")]
        elif value == "--":  # Before Python 3.13, argparse drops it even from `--key=--`.
            flags += [f"--{key}", Verbatim(value)]
        elif value is not None:
            flags.append(f"--{key}={as_word(value)}")
    if any(isinstance(word, Verbatim | EmptyListFlag) for word in flags):
        teach_argparse()
    return flags


def as_overrides(config: dict[str, Any]) -> list[str]:
    return [f"{key}={_as_override(value)}" for key, value in _leaves(config)]


def as_word(value: Any) -> str:
    """A value as one argument or environment variable."""
    if value is None:
        return ""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else str(value)


def _as_item(value: Any) -> str:
    """argparse takes a word that starts with a dash for a flag, unless it is a negative number without an exponent."""
    word = as_word(value)
    if isinstance(value, float) and word.startswith("-") and "e" in word:
        word = format(Decimal(word), "f") + (".0" if value.is_integer() else "")
    # A parser may take a word that starts with @ for a file of more arguments.
    return Verbatim(word) if word.startswith(("-", "@")) and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", word) else word


def _as_override(value: Any) -> str:
    """Text that both Hydra's grammar and `OmegaConf.from_cli`, which reads YAML, take for this value."""
    if isinstance(value, list):
        return "[" + ",".join(map(_as_override, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_override(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return as_argument(value)
    if as_argument(value) == value and (value[0].isalpha() or value[0] in "/_") and value.lower() not in _YAML_WORDS:
        return value
    # The two quote differently, and agree wherever the text lacks the quote that encloses it.
    text = as_template(value)
    quote = '"' if "'" in text and '"' not in text else "'"
    return quote + re.sub(rf"(\\*)({quote}|\Z)", lambda m: m[1] * 2 + ("\\" + quote if m[2] else ""), text) + quote


def _leaves(node: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
