"""Reads summaries and the descriptions of arguments from docstrings in Google's, NumPy's and Sphinx's styles."""

import ast
import inspect
import itertools
import re
from typing import Any

from recipe_worker.signatures.source import syntax_of

_HEADING = re.compile(r"(Args|Arguments|Parameters|Params|Attributes|Keyword Arg\w*|Other Parameters):?")
_GOOGLE = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*:(.*)")
_NUMPY = re.compile(r"(\w+(?:, \w+)*)(?:\s*:.*)?()")
_SPHINX = re.compile(r":(?:param|arg|key|keyword|ivar)\s+(?:[^:]*\s)?(\w+):(.*)")


def summary(thing: Any) -> str:
    """The first paragraph."""
    lines = itertools.takewhile(
        lambda line: line.strip() and not _HEADING.fullmatch(line.strip()) and not _SPHINX.match(line), _lines(thing)
    )
    text = " ".join(" ".join(lines).split())
    # A dataclass or a named tuple without a docstring is given its own signature as one.
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def argument_docs(thing: Any) -> dict[str, str]:
    """The first paragraph about each argument."""
    docs = _attribute_docs(thing) if inspect.isclass(thing) else {}
    lines = _lines(thing)
    style = None
    margin = 0
    for index, line in enumerate(lines):
        text = line.strip()
        underlined = "".join(lines[index + 1 : index + 2]).strip().startswith("---")
        if _HEADING.fullmatch(text):
            style = _NUMPY if underlined else _GOOGLE
            margin = _indent(next((later for later in lines[index + 1 :] if later.strip()), ""))
        elif underlined or (text and _indent(line) < margin):
            style = None
        elif entry := _SPHINX.match(text) or (style and _indent(line) == margin and style.fullmatch(text)):
            words = " ".join([entry[2], *_continuation(lines, index)]).split()
            for name in entry[1].split(", "):
                docs.setdefault(name, " ".join(words))
    return docs


def _continuation(lines: list[str], index: int) -> list[str]:
    return list(itertools.takewhile(lambda line: _indent(line) > _indent(lines[index]), lines[index + 1 :]))


def _attribute_docs(cls: type) -> dict[str, str]:
    """The strings that follow a class's fields."""
    body = next((node.body for node in ast.walk(syntax_of(cls)) if isinstance(node, ast.ClassDef)), [])
    return {
        ast.unparse(field.target): " ".join(after.value.value.split())
        for field, after in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(after, ast.Expr)
        and isinstance(after.value, ast.Constant)
        and isinstance(after.value.value, str)
    }


def _lines(thing: Any) -> list[str]:
    doc = getattr(thing, "__doc__", None)
    return inspect.cleandoc(doc).splitlines() if isinstance(doc, str) else []


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip()) if line.strip() else 0
