"""Conversations as tokens, packed into whole samples. Each token's two highest bits say what it is."""

import json
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recipe_worker import UserError

from .chat_template import ChatTemplate, Message
from .documents import Record, field_of, has_records, records_of
from .encoding import Piece, grouped, well_formed
from .tokenizer import Tokenizer

_TARGET, _FIRST = 1 << 31, 1 << 30
# Each token that fills up a sample is a conversation of its own, with nothing to learn.
PADDING = _FIRST
# A conversation goes into the first of this many latest samples that has room for it.
_OPEN_SAMPLES = 16


def unpack(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tokens, whether each one is trained on, and the number of its conversation within its sample."""
    return samples & (_FIRST - 1), samples >= _TARGET, ((samples & _FIRST) > 0).cumsum(-1)


class ChatEncoder:
    dtype = np.dtype(np.uint32)

    def __init__(self, tokenizer: Tokenizer, json_key: str, length: int) -> None:
        self._tokenizer, self._template, self._length = tokenizer, ChatTemplate(tokenizer), length
        self._key = "messages" if json_key == "text" else json_key
        # For each remark, how many conversations it holds for, and the place of one.
        self._remarks: dict[str, tuple[int, str]] = {}
        self._lock = threading.Lock()

    def require_records(self, files: Iterable[Path]) -> None:
        for file in files:
            if not has_records(file):
                raise UserError(
                    f"data.format=chat reads JSON and Parquet files, and {file} is neither. Convert or remove it."
                )

    def settings(self, path: Path) -> list[object]:
        return ["chat", self._tokenizer.digest, self._template.source, self._template.tokens, self._key, self._length]

    def take_remarks(self) -> list[str]:
        taken, self._remarks = self._remarks, {}
        return [
            f"Conversations that are {remark}: {count:,}, such as {place}." for remark, (count, place) in taken.items()
        ]

    def pieces(self, path: Path) -> Iterator[Piece]:
        rendered = (self._render(record) for record in records_of(path, [self._key, "tools"]))
        return (partial(self._pack, group) for group in grouped(rendered, lambda chat: len(chat[1])))

    def _render(self, record: Record) -> tuple[str, str, list[tuple[int, int]]]:
        place, fields = record
        messages = [_message(place, message) for message in field_of(record, self._key, list, "list of messages")]
        try:
            tools = fields.get("tools")
            text, turns = self._template.render(
                messages, json.loads(tools or "null") if isinstance(tools, str) else tools
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise UserError(f"{place} does not suit the chat template: {error}.") from error
        return place, well_formed(text), turns

    def _pack(self, chats: list[tuple[str, str, list[tuple[int, int]]]]) -> np.ndarray:
        encodings = self._tokenizer.backend.encode_batch([text for _, text, _ in chats], add_special_tokens=False)
        samples: list[list[int]] = []
        for (place, _, turns), encoding in zip(chats, encodings, strict=True):
            tokens = _marked(encoding, turns)
            if len(tokens) > self._length:
                tokens = tokens[: self._length]
                self._note(place, "cut short, since they are longer than data.seq_length")
            if max(tokens, default=0) < _TARGET:
                self._note(place, "left out, since they have no assistant's turn within data.seq_length")
                continue
            roomy = (sample for sample in samples[-_OPEN_SAMPLES:] if len(sample) + len(tokens) <= self._length)
            if sample := next(roomy, None):
                sample += tokens
            else:
                samples.append(tokens)
        return np.array([sample + [PADDING] * (self._length - len(sample)) for sample in samples], self.dtype)

    def _note(self, place: str, remark: str) -> None:
        with self._lock:
            count, example = self._remarks.get(remark, (0, place))
            self._remarks[remark] = count + 1, example


def _message(place: str, message: Any) -> Message:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise UserError(f'{place} has a message with no role. Write each as {{"role": "user", "content": "..."}}.')
    given = {key: value for key, value in message.items() if value is not None}
    if not isinstance(given.get("content", "" if "tool_calls" in given else None), str):
        raise UserError(f'{place} has a message with no text under "content".')
    return {"content": "", **given}


def _marked(encoding: Any, turns: list[tuple[int, int]]) -> list[int]:
    tokens, spans = np.array(encoding.ids, np.uint32), np.array(encoding.offsets).reshape(-1, 2)
    for start, end in turns:
        tokens[(spans[:, 1] > start) & (spans[:, 0] < end)] |= _TARGET
    # Nothing of its own conversation comes before the first token, so it cannot be predicted.
    tokens[:1] = tokens[:1] & (_FIRST - 1) | _FIRST
    return tokens.tolist()
