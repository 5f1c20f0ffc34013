import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recipe_worker import UserError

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
    file: Path | None = None


def load_tokenizer(name: str) -> Tokenizer:
    if name == "bytes":
        return Tokenizer(name, name, 256, 0, lambda texts: [np.frombuffer(text.encode(), np.uint8) for text in texts])
    path = Path(name).expanduser()
    try:
        if path.suffix == ".model":
            return _sentencepiece(name, path)
        if path.suffix == ".json":
            return _hugging_face(name, path)
        return _hugging_face(name, (path if path.exists() else _download(name)) / "tokenizer.json")
    except ImportError as error:
        raise UserError(f"data.tokenizer={name} needs a Python package: pip install {error.name}") from error
    except Exception as error:  # The tokenizers package raises nothing narrower.
        raise UserError(
            f"Cannot load the tokenizer {name}: {error}\n"
            "data.tokenizer is bytes, a SentencePiece .model, or a tokenizer.json, its folder or its name on the Hub."
        ) from error


def _sentencepiece(name: str, file: Path) -> Tokenizer:
    from sentencepiece import SentencePieceProcessor

    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    model = SentencePieceProcessor(model_file=str(file))
    end = model.eos_id() if model.eos_id() >= 0 else None
    return Tokenizer(name, digest, model.vocab_size(), end, model.encode, file)


def _hugging_face(name: str, file: Path) -> Tokenizer:
    import tokenizers

    definition = file.read_text(encoding="utf-8-sig")
    model = tokenizers.Tokenizer.from_str(definition)
    # A tokenizer saved for inference remembers these, and would cut or pad the documents.
    model.no_truncation()
    model.no_padding()
    vocabulary = model.get_vocab()
    candidates = (_declared_end_token(file.with_name("tokenizer_config.json")), *COMMON_END_TOKENS)
    return Tokenizer(
        name,
        hashlib.sha256(definition.encode()).hexdigest(),
        max(vocabulary.values()) + 1,
        next((vocabulary[token] for token in candidates if token in vocabulary), None),
        lambda texts: [encoding.ids for encoding in model.encode_batch_fast(texts, add_special_tokens=False)],
        file,
    )


def _declared_end_token(config: Path) -> str | None:
    token = json.loads(config.read_bytes()).get("eos_token") if config.exists() else None
    return token["content"] if isinstance(token, dict) else token


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["tokenizer.json", *COMPANIONS]))
