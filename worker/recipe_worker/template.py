"""Reads and writes OmegaConf's interpolation grammar, in which a plan's text holds its late values."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Resolvers = Mapping[str, Callable[..., Any]]


class Unfillable(Exception):
    """Raised by a resolver that has no value to give."""


class Interpolation(str):
    """The text of a whole `${...}`, as opposed to literal text."""


class Unfilled:
    """Text in which an interpolation is left, and why it was left."""

    def __init__(self, parts: list[str], reason: str) -> None:
        self.parts = parts
        self.reason = reason


def fill(template: str, resolvers: Resolvers, null: str = "None") -> Any:
    """The template's value, or `Unfilled`. A lone interpolation keeps its type; inside text, None reads as `null`."""
    return _Reader(template, resolvers, null).text() if "${" in template else template


def decode(text: str, resolvers: Resolvers) -> Any:
    """Reads text as a resolver's argument is read: `1` is a number and `[a,b]` a list."""
    # To OmegaConf, a blank at either end is part of a plain word, and makes it text.
    if text != text.strip(" \t") and not re.search(r"""[\\$\[{'"]""", text):
        return text
    reader = _Reader(text, resolvers, "None")
    value = reader.element()
    if reader.at < len(text):
        raise Unfillable("its text is not one value; put quotes around text that holds , ] or }")
    return value


def as_template(value: str | Unfilled, quote: str = "") -> str:
    """The template that OmegaConf reads back as this text, between quotes if `quote` is given."""
    parts = value.parts if isinstance(value, Unfilled) else [value]
    special = r"(\\*)(\$\{|')" if quote else r"(\\*)(\$\{)"
    written = []
    for index, part in enumerate(parts):
        if not isinstance(part, Interpolation):
            part = re.sub(special, r"\1\1\\\2", part)
            if quote or index + 1 < len(parts):
                part += "\\" * (len(part) - len(part.rstrip("\\")))
        written.append(part)
    return quote + "".join(written) + quote


def as_argument(value: Any) -> str:
    """The text that Hydra's overrides and OmegaConf's resolvers read back as this value."""
    if isinstance(value, Unfilled):
        return value.parts[0] if len(value.parts) == 1 else as_template(value, "'")
    if isinstance(value, str):
        plain = re.fullmatch(r"[\w/.@+-]+", value, re.ASCII) and _typed(value) is value
        return value if plain else as_template(value, "'")
    if isinstance(value, list):
        return "[" + ",".join(map(as_argument, value)) + "]"
    if isinstance(value, dict):
        escaped = (re.sub(r"([\\()\[\]{}:=, ])", r"\\\1", str(key)) for key in value)
        return "{" + ",".join(f"{k}:{as_argument(v)}" for k, v in zip(escaped, value.values(), strict=True)) + "}"
    return "null" if value is None else str(value).lower()


_DIGITS = r"\d(?:_?\d)*"
_WHOLE = r"(?:0|[1-9](?:_?\d)*)"
_POINT = rf"(?:{_WHOLE}\.(?:{_DIGITS})?|\.{_DIGITS})"
_FLOAT = rf"[+-]?(?:{_POINT}|(?:{_WHOLE}|{_POINT})e[+-]?{_DIGITS}|inf|nan)"


def _typed(word: str) -> Any:
    if re.fullmatch(rf"[+-]?{_WHOLE}", word, re.ASCII):
        return int(word)
    if re.fullmatch(_FLOAT, word, re.ASCII | re.IGNORECASE):
        return float(word)
    return {"null": None, "true": True, "false": False}.get(word.lower(), word)


def _first_unfilled(value: Any) -> Unfilled | None:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return next(filter(None, map(_first_unfilled, value)), None)
    return value if isinstance(value, Unfilled) else None


class _Reader:
    """Evaluates as it parses."""

    def __init__(self, source: str, resolvers: Resolvers, null: str) -> None:
        self.source = source
        self.resolvers = resolvers
        self.null = null
        self.at = 0
        self.calls = 0

    def take(self, pattern: str) -> re.Match[str] | None:
        match = re.compile(pattern, re.DOTALL).match(self.source, self.at)
        if match:
            self.at = match.end()
        return match

    def expect(self, pattern: str) -> re.Match[str]:
        match = self.take(pattern)
        if not match:
            raise Unfillable(f"its text is malformed at character {self.at + 1}")
        return match

    def text(self, quote: str = "") -> Any:
        """Reads to the end, or to the closing quote."""
        end = quote or r"\Z"
        values: list[Any] = []
        while True:
            literal, slashes, mark = self.expect(rf"(.*?)(\\*)(\$\{{|{end})").groups()
            escaped = bool(mark) and len(slashes) % 2 == 1
            literal += slashes[: len(slashes) // 2] if mark else slashes
            if literal or escaped:
                values.append(literal + mark if escaped else literal)
            if escaped:
                continue
            if mark != "${":
                return values[0] if len(values) == 1 and not quote else self.join(values)
            values.append(self.interpolation())

    def join(self, values: list[Any]) -> str | Unfilled:
        parts: list[str] = []
        for value in values:
            for part in value.parts if isinstance(value, Unfilled) else [self.null if value is None else str(value)]:
                if parts and not isinstance(part, Interpolation) and not isinstance(parts[-1], Interpolation):
                    parts[-1] += part
                else:
                    parts.append(part)
        unfilled = _first_unfilled(values)
        return Unfilled(parts, unfilled.reason) if unfilled else "".join(parts)

    def interpolation(self) -> Any:
        """Reads from just after `${`."""
        start, calls = self.at - 2, self.calls
        name = self.expect(r"[^:{}$]*")[0]
        while self.take(r"\$\{"):
            name += as_argument(self.interpolation()) + self.expect(r"[^:{}$]*")[0]
        name = name.strip()
        if self.take("}"):
            return Unfilled([Interpolation(self.source[start : self.at])], f"${{{name}}} is not a late value")
        self.expect(":")
        arguments = self.sequence("}", self.element)
        try:
            return self.call(name, arguments)
        except Unfillable as error:
            rewritten = f"${{{name}:{','.join(map(as_argument, arguments))}}}"
            written = self.source[start : self.at] if self.calls == calls else rewritten
            return Unfilled([Interpolation(written)], str(error))

    def call(self, name: str, arguments: list[Any]) -> Any:
        if name not in self.resolvers:
            raise Unfillable(f"there is no resolver named {name}")
        # A default that cannot be filled matters only if it is used.
        if unfilled := _first_unfilled(arguments[:1]):
            raise Unfillable(unfilled.reason)
        value = self.resolvers[name](*arguments)
        self.calls += 1
        return value

    def sequence(self, close: str, read_item: Callable[[], Any]) -> list[Any]:
        if self.take(rf"\s*{close}"):
            return []
        items = [read_item()]
        while self.take(","):
            items.append(read_item())
        self.expect(close)
        return items

    def element(self) -> Any:
        opening = self.expect(r"""\s*(['"\[{]?)""")[1]
        if opening == "[":
            value: Any = self.sequence(r"\]", self.element)
        elif opening == "{":
            value = dict(self.sequence("}", self.entry))
        else:
            value = self.text(opening) if opening else self.unquoted(r",\]}")
        self.take(r"\s*")
        return value

    def entry(self) -> tuple[Any, Any]:
        self.take(r"\s*")
        key = self.unquoted(r":,\]}")
        self.expect(r"\s*:")
        return key, self.element()

    def unquoted(self, stops: str) -> Any:
        start = self.at
        values: list[Any] = []
        while not self.take(rf"\s*(?=[{stops}]|\Z)"):
            if self.take(r"\$\{"):
                values.append(self.interpolation())
            else:
                values.append(self.expect(r"\\[\\()\[\]{}:=, \t]|.")[0][-1])
        if "${" not in (word := self.source[start : self.at].rstrip()):
            return "".join(values) if "\\" in word else _typed(word)
        return values[0] if len(values) == 1 else self.join(values)
