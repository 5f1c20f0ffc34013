"""Which parts of an event have secrets masked: all of them, except what recipe itself must read back."""

import json
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

Redact = Callable[[str], str]

# A short secret may by chance be part of one of our own words.
_OWN_WORD = re.compile(r"finished|stop_on_step|SIG[A-Z]+\d?|fp32|bf16|fp16")
_OWN_KEYS = {"lr", "weight_decay", "parameters", "compute", "dir", "keep"}
# A run resumes from these, and they are the names of files that are on the disk in any case.
_CHECKPOINT_FILES = {"name", "path", "files"}


def written_forms(secret: str) -> set[str]:
    """The ways in which a program is likely to write a secret, with or without the white space around it."""
    forms: set[str] = set()
    for text in (secret, secret.strip()):
        raw = os.fsencode(text)
        forms |= {text, repr(text)[1:-1], repr(raw)[2:-1]}
        forms |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return forms - {""}


def masked_field(kind: str, key: str, value: Any, redact: Redact) -> Any:
    """One field of an event, given as plain JSON data, with the secrets in it masked."""
    if kind == "checkpoint" and key in _CHECKPOINT_FILES:
        return value
    if kind == "train_start" and key == "resumed_from" and isinstance(value, str) and os.path.exists(value):
        return value
    if kind == "train_start" and key == "checkpoints" and "://" not in str(value):
        return value
    return _masked(value, redact)


def _masked(value: Any, redact: Redact) -> Any:
    if isinstance(value, str):
        return value if _OWN_WORD.fullmatch(value) else redact(value)
    if isinstance(value, list):
        return [_masked(item, redact) for item in value]
    if isinstance(value, dict) and value.keys() != {"$float"}:
        return {key if key in _OWN_KEYS else redact(key): _masked(item, redact) for key, item in value.items()}
    return value
