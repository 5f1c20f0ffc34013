"""A model's chat template, which writes a conversation as the text that the model was trained on."""

import json
import re
from datetime import date
from typing import Any, NoReturn

from recipe_worker import UserError

from .tokenizer import Tokenizer, special_tokens

Message = dict[str, Any]
# Some templates write today's date. A resumed run must read the same tokens, so it is always this one.
_TODAY = date(2024, 7, 26)


class ChatTemplate:
    def __init__(self, tokenizer: Tokenizer) -> None:
        from jinja2 import TemplateSyntaxError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self.source, self.tokens = _source_of(tokenizer), special_tokens(tokenizer.settings)
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
        jinja.globals.update(raise_exception=_refuse, strftime_now=_TODAY.strftime, **self.tokens)
        # Transformers has a tag of its own, `generation`, whose block is written as if the tag were not there.
        plain = re.sub(r"(\{%[-+]?\s*)(end)?generation\b", r"\1\2with", self.source)
        try:
            self._template = jinja.from_string(plain)
        except TemplateSyntaxError as error:
            raise UserError(f"The chat template of {tokenizer.name} has an error: {error}") from error

    def render(self, messages: list[Message], tools: Any) -> tuple[str, list[tuple[int, int]]]:
        """The text, and where in it each of the assistant's turns starts and ends.

        A turn is what the model would have to write: from the end of its prompt through the token that closes it.
        """

        def text_of(count: int, prompted: bool = False) -> str:
            return self._template.render(
                messages=messages[:count], tools=tools, documents=None, add_generation_prompt=prompted
            )

        text, turns = text_of(len(messages)), []
        for index, message in enumerate(messages):
            if message["role"] != "assistant" or index == 0:
                continue
            prompt, answered = text_of(index, prompted=True), text_of(index + 1).rstrip()
            if not text.startswith(prompt):
                _refuse(f"its prompt for message {index + 1} is not how it starts the whole conversation")
            if text.startswith(answered):
                turns.append((len(prompt), len(answered)))
            # Some templates write the last turn differently, as Qwen3's does with its reasoning.
            elif (closer := self.tokens.get("eos_token")) and closer in text[len(prompt) :]:
                turns.append((len(prompt), text.index(closer, len(prompt)) + len(closer)))
            else:
                _refuse(f"it does not show where message {index + 1} ends")
        return text, turns


def end_of_turn(tokenizer: Tokenizer) -> int | None:
    """The special token that closes an assistant's turn, if the tokenizer has a chat template with one."""
    try:
        chat = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
        text, [(_, end)] = ChatTemplate(tokenizer).render(chat, None)
    except Exception:  # There is no template, or one that this small conversation does not suit.
        return None
    last = int(tokenizer.encode([text[:end]])[0][-1])
    return last if last in tokenizer.backend.get_added_tokens_decoder() else None


def _source_of(tokenizer: Tokenizer) -> str:
    if tokenizer.file and (file := tokenizer.file.with_name("chat_template.jinja")).is_file():
        source = file.read_text(encoding="utf-8-sig")
    elif isinstance(source := tokenizer.settings.get("chat_template", ""), list):
        source = next((named["template"] for named in source if named["name"] == "default"), "")
    if not source or tokenizer.backend is None:
        raise UserError(
            f"data.format=chat needs a chat template, and the tokenizer {tokenizer.name} has none. Use the tokenizer "
            "of an instruction-tuned model, or put a chat_template.jinja beside its tokenizer.json."
        )
    return source


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)
