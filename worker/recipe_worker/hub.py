"""Models on the Hugging Face Hub, which plans name as `hf://OWNER/NAME@REVISION`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from recipe_worker.errors import UserError

SCHEME = "hf://"


def download(address: str, patterns: Sequence[str]) -> Path:
    """The folder in the Hub's own cache that holds the model's files with these names. It is named by its commit."""
    name, _, revision = address.removeprefix(SCHEME).partition("@")
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise UserError(
            f"cannot fetch {name} from the Hugging Face Hub: {error}\n"
            f"Run `pip install huggingface_hub` in the environment of {sys.executable}."
        ) from error
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=list(patterns)))
    except Exception as error:  # Its errors share no narrower base with those of its HTTP client.
        raise UserError(
            f"cannot fetch {name} from the Hugging Face Hub: {error}\n"
            f"A gated model needs `hf auth login`. For a job with no network, first run `hf download {name}"
            f"{revision and ' --revision '}{revision}` on a machine that shares its home folder."
        ) from error
