"""Gets values through argparse for which a command line has no spelling, such as the list `["-O3", "-g"]`.

A script runs in the worker's process, so the words in `sys.argv` can carry their meaning in their type. argparse has no
public way to say that a word is a value, which is why two of its private methods are wrapped.
"""

from typing import Any


class Verbatim(str):
    """A word that is a value, although it looks like a flag."""


class EmptyListFlag(str):
    """A flag whose value is the empty list, which `nargs="+"` would refuse."""


def teach_argparse() -> None:
    """Has every parser honour the two kinds of word above. Other words are parsed as before."""
    import argparse

    parser_class: Any = argparse.ArgumentParser
    parse, convert = parser_class._parse_known_args, parser_class._get_value
    hidden: dict[str, Verbatim] = {}

    def hide(word: str) -> str:
        if not isinstance(word, Verbatim):
            return word
        # No real argument holds a null character.
        hidden[f"\0{word}"] = word
        return f"\0{word}"

    def parse_words(parser: Any, words: list[str], *args: Any, **kwargs: Any) -> tuple[Any, list[str]]:
        actions = (parser._option_string_actions.get(word) for word in words if isinstance(word, EmptyListFlag))
        relaxed = [action for action in actions if action and action.nargs == "+"]
        for action in relaxed:
            action.nargs = "*"
        try:
            namespace, unknown = parse(parser, [hide(word) for word in words], *args, **kwargs)
        finally:
            for action in relaxed:
                action.nargs = "+"
        return namespace, [hidden.get(word, word) for word in unknown]

    def convert_word(parser: Any, action: argparse.Action, word: str) -> Any:
        if word not in hidden:
            return convert(parser, action, word)
        is_parsed_again = action.nargs in (argparse.PARSER, argparse.REMAINDER)
        return convert(parser, action, hidden[word] if is_parsed_again else str(hidden[word]))

    parser_class._parse_known_args, parser_class._get_value = parse_words, convert_word
