import shutil
from pathlib import Path

import pytest

from recipe_worker.data import TokenData

SHARDS = Path(__file__).parents[2] / "fixtures/megatron"


@pytest.fixture
def load(tmp_path):
    def prepared(*paths, vocab_size=512, samples=8, validation_samples=0, **keys):
        keys = {"seq_length": 8, "index_mapping_dir": str(tmp_path / "cache"), **keys}
        data = TokenData(paths=[str(path) for path in paths], **keys)
        data.said = []
        data.prepare(vocab_size, samples, data.said.append, validation_samples)
        return data

    return prepared


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return written


@pytest.fixture
def shard(tmp_path):
    for suffix in (".bin", ".idx"):
        shutil.copy(SHARDS / f"narrow_text_document{suffix}", tmp_path / f"shard{suffix}")
    return tmp_path / "shard"
