import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from recipe_worker import UserError, hub

COMMON_END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>")
# What Transformers reads beside a tokenizer's own file.
COMPANIONS = ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")


@dataclass(frozen=True)
class Tokenizer:
    name: str
    digest: str
    vocab_size: int
    end_of_document: int | None
    encode: Callable[[list[str]], Sequence[Sequence[int] | np.ndarray]]
    decode: Callable[[list[int]], str]
    file: Path | None = None
    # The BOS token, if the tokenizer puts one before each text when it is left to itself.
    start_of_document: int | None = None
    # The content of tokenizer_config.json, and the object of the tokenizers package, where there are such.
    settings: dict[str, Any] = field(default_factory=dict)
    backend: Any = None


def load_tokenizer(name: str) -> Tokenizer:
    if name == "bytes":
        return Tokenizer(name, name, 256, 0, _encode_bytes, _decode_bytes)
    path = Path(name).expanduser()
    try:
        if path.suffix == ".model":
            return _sentencepiece(name, path)
        if path.suffix == ".json":
            return _hugging_face(name, path)
        folder = path if path.exists() else hub.download(name, ["tokenizer.json", *COMPANIONS])
        return _hugging_face(name, folder / "tokenizer.json")
    except ImportError as error:
        raise UserError(f"data.tokenizer={name} needs a Python package: pip install {error.name}") from error
    except Exception as error:  # The tokenizers package raises nothing narrower.
        raise UserError(
            f"Cannot load the tokenizer {name}: {error}\n"
            "data.tokenizer is bytes, a SentencePiece .model, or a tokenizer.json, its folder or its name on the Hub."
        ) from error


def special_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """The texts of `bos_token`, `eos_token` and so on, which a tokenizer_config.json may spell in two ways."""
    named = {key: token for key, token in settings.items() if key.endswith("_token") and isinstance(token, str | dict)}
    return {key: token["content"] if isinstance(token, dict) else token for key, token in named.items()}


def _encode_bytes(texts: list[str]) -> list[np.ndarray]:
    return [np.frombuffer(text.encode(), np.uint8) for text in texts]


def _decode_bytes(tokens: list[int]) -> str:
    # A shard may hold tokens that are no bytes, if the recipe does not name the tokenizer that made it.
    spelt = (bytes([token]) if 0 < token < 256 else f"<{token}>".encode() for token in tokens)
    return b"".join(spelt).decode(errors="replace")


def _sentencepiece(name: str, file: Path) -> Tokenizer:
    from sentencepiece import SentencePieceProcessor

    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    model = SentencePieceProcessor(model_file=str(file))
    start, end = (token if token >= 0 else None for token in (model.bos_id(), model.eos_id()))

    def decode(tokens: list[int]) -> str:
        # Its own decoder would leave out the tokens that start and end documents.
        return "".join(model.id_to_piece(tokens)).replace("▁", " ")

    return Tokenizer(name, digest, model.vocab_size(), end, model.encode, decode, file, start)


def read_definition(file: Path) -> tuple[str, str]:
    """The text of a tokenizer.json, however it was saved, and its digest."""
    definition = file.read_text(encoding="utf-8-sig")
    return definition, hashlib.sha256(definition.encode()).hexdigest()


def _hugging_face(name: str, file: Path) -> Tokenizer:
    import tokenizers

    definition, digest = read_definition(file)
    model = tokenizers.Tokenizer.from_str(definition)
    # A tokenizer saved for inference remembers these, and would cut or pad the documents.
    model.no_truncation()
    model.no_padding()
    vocabulary = model.get_vocab()
    config = file.with_name("tokenizer_config.json")
    settings = json.loads(config.read_bytes()) if config.exists() else {}
    candidates = (special_tokens(settings).get("eos_token"), *COMMON_END_TOKENS)
    # The mask marks what the tokenizer added by itself. The text is one that any vocabulary can spell.
    probe = model.encode(model.decode([max(vocabulary.values())], skip_special_tokens=False))
    return Tokenizer(
        name,
        digest,
        max(vocabulary.values()) + 1,
        next((vocabulary[token] for token in candidates if token in vocabulary), None),
        lambda texts: [encoding.ids for encoding in model.encode_batch_fast(texts, add_special_tokens=False)],
        lambda tokens: model.decode(tokens, skip_special_tokens=False),
        file,
        probe.ids[0] if probe.special_tokens_mask[:1] == [1] else None,
        settings,
        model,
    )
