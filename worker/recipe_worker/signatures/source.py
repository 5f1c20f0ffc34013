"""What only the source text says: where `**kwargs` go, and what is imported for type checkers alone."""

import ast
import contextlib
import functools
import inspect
import sys
from dataclasses import dataclass, field
from typing import Any


@dataclass
class KeywordUse:
    """What a function does with its `**kwargs`."""

    calls: list[ast.Call] = field(default_factory=list)
    """The calls that are given all of them."""
    names: list[str] = field(default_factory=list)
    """The keys that it reads or sets by name."""
    other_uses: int = 0


def keyword_use(function: Any, kwargs: str) -> KeywordUse:
    use = KeywordUse()

    def is_kwargs(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == kwargs

    for node in ast.walk(syntax_of(function)):
        key = None
        if isinstance(node, ast.Call):
            if any(keyword.arg is None and is_kwargs(keyword.value) for keyword in node.keywords):
                use.calls.append(node)
                use.other_uses -= 1
            method = node.func
            if isinstance(method, ast.Attribute) and is_kwargs(method.value) and node.args:
                key = node.args[0] if method.attr in ("pop", "get", "setdefault") else None
        elif isinstance(node, ast.Subscript) and is_kwargs(node.value):
            key = node.slice
        elif isinstance(node, ast.Compare) and is_kwargs(node.comparators[0]):
            key = node.left
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            use.names.append(key.value)
            use.other_uses -= 1
        use.other_uses += is_kwargs(node)
    return use


def evaluate(annotation: str, module: str, known: dict[str, Any] | None = None) -> Any:
    """An annotation that was left as text. `Any` if it names something that cannot be found."""
    extra = dict(known or {})
    namespace = vars(sys.modules[module]) if module in sys.modules else {}
    while True:
        try:
            return eval(annotation, {**namespace, **extra})
        except NameError as error:
            name = getattr(error, "name", None)
            if name is None or name in extra:
                return Any
            extra[name] = _imported_for_checkers(name, module)
        except Exception:
            return Any


def _imported_for_checkers(name: str, module: str) -> Any:
    for node in ast.walk(syntax_of(sys.modules.get(module))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (alias.asname or alias.name.partition(".")[0]) == name:
                namespace = {"__name__": module, "__package__": sys.modules[module].__package__}
                with contextlib.suppress(Exception):
                    exec(ast.unparse(node), namespace)
                    return namespace[name]
    return Any


@functools.cache
def syntax_of(thing: Any) -> ast.Module:
    """Empty where there is no source, as for generated and native code."""
    try:
        text = inspect.getsource(thing)
        # A block, since dedenting fails on a method whose strings have lines that are indented less.
        return ast.parse(f"if True:\n{text}" if text[:1].isspace() else text)
    except (OSError, TypeError, SyntaxError):
        return ast.Module([], [])
