import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from recipe_worker import UserError
from recipe_worker.data.shuffle import shuffled

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "data/sample.txt"
SHARDS = ROOT / "tests/fixtures/megatron"


def stream(load, path, length, **keys):
    """The first tokens of a file that is shorter than one sample."""
    return load(path, seq_length=length - 1, split=[1, 0], **keys).samples("train", 0, 1)[0].tolist()


@pytest.mark.parametrize(("name", "first"), [("narrow_text_document", 0), ("wide_text_document.bin", 70_000)])
def test_an_epoch_of_a_shard_written_by_megatron_holds_each_window_once(load, name, first):
    data = load(SHARDS / name, vocab_size=80_000, split="80,10,10", samples=98)
    epochs = data.samples("train", 0, 98).reshape(2, 49, 9) - first
    for epoch in epochs:
        assert sorted(epoch.tolist()) == [list(range(start, start + 9)) for start in range(0, 392, 8)]
    assert epochs[0].tolist() != epochs[1].tolist()
    assert set(np.unique(data.samples("validation", 0, 20) - first)) == set(range(400, 449))
    assert data.said == ["The data has 400 training tokens, so this run is 2.0 epochs."]


def test_a_sample_depends_only_on_the_seed_and_its_number(load):
    whole = load(SAMPLE).samples("train", 0, 24)
    other_batches = load(SAMPLE, micro_batch_size=3, global_batch_size=6, samples=1000)
    for first in (18, 0, 9):
        assert np.array_equal(other_batches.samples("train", first, 3), whole[first : first + 3])
    assert not np.array_equal(load(SAMPLE, seed=1).samples("train", 0, 24), whole)
    assert whole.dtype == np.int64


def test_the_shuffle_is_one_to_one_and_never_changes():
    for size in (1, 2, 3, 4, 5, 16, 17, 1000):
        assert sorted(shuffled(position, size, "key") for position in range(size)) == list(range(size))
    assert [shuffled(position, 10**12, "1234 train 0") for position in range(3)] == [
        695020439025,
        353436865232,
        567384411380,
    ]


@pytest.mark.parametrize("seq_length", [2048, 8192, 32_768])
def test_the_sample_text_serves_long_sequences_in_both_splits(load, seq_length):
    data = load(SAMPLE, seq_length=seq_length)
    for split in ("train", "validation"):
        rows = data.samples(split, 1000, 32)
        assert rows.shape == (32, seq_length + 1)
        assert all(bytes(row[:200].tolist()) in SAMPLE.read_bytes() for row in rows)


def test_tokens_that_repeat_within_a_sample_or_a_validation_are_pointed_out(load, shard):
    def notices(**keys):
        return load(shard, split=[451, 49], **keys).said[1:]

    assert notices(validation_samples=6) == notices(seq_length=450) == []
    assert notices(validation_samples=7) == [
        "A validation reads 57 tokens and the data has 49 for it, so they repeat. Add data, or change data.split."
    ]
    assert "has 49 for it, so they repeat within each sample" in notices(seq_length=49, validation_samples=1)[0]
    assert notices(seq_length=451) == ["A sample takes 452 tokens, so the training tokens repeat within each one."]
    with pytest.raises(UserError, match="leaves no validation tokens"):
        load(shard, split=[1000, 0.1, 1], validation_samples=1)


def test_several_files_all_reach_both_splits(load, write):
    data = load(write("a.txt", "a" * 199), write("b.txt", "b" * 199), split=[3, 1])
    assert set(np.unique(data.samples("train", 0, 37))) == {ord("a"), ord("b")}
    assert {ord("a"), ord("b")} <= set(np.unique(data.samples("validation", 0, 12)))


@pytest.mark.parametrize(("name", "clean"), [("a.txt", "één\ntwee\n"), ("a.jsonl", '{"text": "één"}\n{"text": "2"}\n')])
def test_a_bom_and_crlf_change_nothing(load, write, name, clean):
    plain = load(write(name, clean))
    saved = load(write(name, "\ufeff" + clean.replace("\n", "\r\n")), index_mapping_dir=f"{plain.index_mapping_dir}2")
    assert saved.fingerprint == plain.fingerprint
    assert np.array_equal(saved.samples("train", 0, 2), plain.samples("train", 0, 2))


def test_json_lines_are_documents_with_an_end_token_each(load, write):
    path = write("a.jsonl", '{"body": "a\u2028b"}\n\n{"body": ""}\n{"id": 1, "body": "c\\n"}')
    assert bytes(stream(load, path, 9, json_key="body")) == "a\u2028b\0c\n\0".encode()


def test_text_is_tokenized_once_and_again_when_it_or_the_cache_changes(load, write, tmp_path):
    def tokenized(data):
        return any(line.startswith("Tokenizing") for line in data.said)

    first = load(write("a.txt", "x" * 100))
    assert tokenized(first)
    assert not tokenized(load(write("moved.txt", "x" * 100)))
    changed = load(write("a.txt", "y" * 100))
    assert changed.fingerprint != first.fingerprint
    assert set(changed.samples("train", 0, 1)[0]) == {ord("y")}
    for cached in (tmp_path / "cache").glob("*.tokens"):
        cached.write_bytes(b"cut")
    assert set(load(tmp_path / "a.txt").samples("train", 0, 1)[0]) == {ord("y")}


def test_a_cache_file_whose_content_changed_or_that_has_no_checksum_is_not_used(load, write, tmp_path):
    text = write("a.txt", "y" * 100)
    load(text)
    (cached,) = (tmp_path / "cache").glob("*.tokens")
    good, zeros = cached.read_bytes(), bytes(cached.stat().st_size)
    cached.write_bytes(zeros)
    assert "are damaged, so they are made again" in load(text).said[0]
    assert cached.read_bytes() == good

    cached.rename(cached.with_stem(cached.stem.rpartition("-")[0])).write_bytes(zeros)
    assert set(load(text).samples("train", 0, 1)[0]) == {ord("y")}


def test_text_keeps_the_fingerprint_that_released_checkpoints_hold(load, write):
    data = load(write("a.txt", "x" * 99), write("a.jsonl", '{"text": "y"}\n'))
    assert data.fingerprint == "909cc547aac5e320387de6df6251f042006d23f8b3664b0753cbcd800dda35c4"


def test_one_changed_token_changes_a_shards_fingerprint(load, shard):
    before = load(shard).fingerprint
    tokens = np.fromfile(shard.with_suffix(".bin"), np.uint16)
    tokens[250] = 3
    tokens.tofile(shard.with_suffix(".bin"))
    assert load(shard).fingerprint != before


def test_racing_ranks_tokenize_once_and_need_no_torch(load, write, tmp_path):
    path = write("long.txt", SAMPLE.read_text() * 150)
    script = f"""
import hashlib, sys
from recipe_worker.data import TokenData
data = TokenData(paths=[{str(path)!r}], seq_length=8, index_mapping_dir={str(tmp_path / "raced")!r})
data.prepare(512, 1, print)
assert "torch" not in sys.modules
print(hashlib.sha256(data.samples("train", 0, 50)).hexdigest())
"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", script], cwd=ROOT / "worker", stdout=subprocess.PIPE) for _ in "abc"
    ]
    outputs = [rank.communicate()[0].decode() for rank in ranks]
    assert "".join(outputs).count("Tokenizing") == 1
    assert {output.split()[-1] for output in outputs} == {
        hashlib.sha256(load(path).samples("train", 0, 50)).hexdigest()
    }


def test_a_sentencepiece_model_gives_its_own_tokens(load, write, tmp_path):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(input=SAMPLE, model_prefix=tmp_path / "sp", vocab_size=400, minloglevel=2)
    name = str(tmp_path / "sp.model")
    model = sentencepiece.SentencePieceProcessor(model_file=name)
    expected = [*model.encode("The ferry leaves."), model.eos_id(), *model.encode("A loaf"), model.eos_id()]
    path = write("a.jsonl", '{"text": "The ferry leaves."}\n{"text": "A loaf"}\n')
    assert max(expected) > 2
    assert stream(load, path, len(expected), tokenizer=name) == expected
    with pytest.raises(UserError, match=r"sp\.model has 400 tokens.*model\.vocab_size=400"):
        load(path, tokenizer=name, vocab_size=399)


def test_a_hugging_face_tokenizer_gives_its_own_tokens_uncut(load, write, tmp_path):
    import tokenizers

    model = tokenizers.ByteLevelBPETokenizer()
    model.train([str(SAMPLE)], vocab_size=500, special_tokens=["<|endoftext|>", "<stop>"], show_progress=False)
    text = "The ferry leaves at ten past six."
    expected = model.encode(text).ids
    model.enable_truncation(3)
    model.save(str(tmp_path / "tokenizer.json"))
    path = write("a.txt", text)
    assert stream(load, path, len(expected) + 1, tokenizer=str(tmp_path / "tokenizer.json")) == [*expected, 0]
    write("tokenizer_config.json", json.dumps({"eos_token": {"content": "<stop>"}}))
    assert stream(load, path, len(expected) + 1, tokenizer=str(tmp_path)) == [*expected, 1]


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bin", None, r"Cannot read .*shard\.bin"),
        (".idx", None, r"Cannot read .*shard\.idx"),
        (".bin", lambda data: data[:-2], r"shard\.bin is truncated: it has 998 bytes, and shard\.idx describes 1000"),
        (".bin", lambda data: data + b"\0\0", r"shard\.bin does not match its index"),
        (".idx", lambda data: data[:-8], r"shard\.idx is truncated"),
        (".idx", lambda data: b"", r"shard\.idx is truncated"),
        (".idx", lambda data: b"X" + data[1:], r"shard\.idx is not a Megatron index"),
        (".bin", lambda data: data[:-2] + b"\x00\x02", r"shard\.bin holds token 512, .* vocabulary of 512"),
    ],
)
def test_a_damaged_shard_is_named_before_training(load, shard, suffix, damage, message):
    file = shard.with_suffix(suffix)
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(UserError, match=message):
        load(shard)


def test_a_bad_token_that_the_probes_miss_is_named_when_it_is_read(load, shard, monkeypatch):
    monkeypatch.setattr("recipe_worker.data.megatron.PROBES", 1)
    monkeypatch.setattr("recipe_worker.data.megatron.PROBE_TOKENS", 10)
    data = load(shard, vocab_size=300)
    with pytest.raises(UserError, match=r"shard\.bin holds token \d+"):
        data.samples("train", 0, 60)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", r"a\.txt is empty"),
        ("a.jsonl", "\n", r"a\.jsonl is empty"),
        ("a.txt", b"caf\xe9 au lait", r"a\.txt is not UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', r"a\.jsonl:2 is not JSON"),
        ("a.jsonl", '\n{"body": "a"}', r'a\.jsonl:2 has no text under "text".*json_key.*body'),
        ("a.jsonl", "[1]", r"a\.jsonl:1 has no text"),
    ],
)
def test_bad_text_is_named_and_leaves_nothing_in_the_cache(load, write, tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        load(write(name, content))
    assert [file for file in tmp_path.glob("cache/*") if file.suffix != ".lock"] == []


def test_a_missing_file_tokenizer_or_cache_is_named(load, write, tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent\.txt"):
        load(tmp_path / "absent.txt")
    with pytest.raises(UserError, match="There are no data files at"):
        load(tmp_path)
    for name in ("absent.model", "absent.json"):
        with pytest.raises(UserError, match=f"Cannot load the tokenizer .*{name}"):
            load(SAMPLE, tokenizer=str(tmp_path / name))
    with pytest.raises(UserError, match=r"Cannot load the tokenizer .*cut\.model"):
        load(SAMPLE, tokenizer=str(write("cut.model", "not a model")))
    with pytest.raises(UserError, match=r"Set data\.index_mapping_dir"):
        load(SAMPLE, index_mapping_dir=str(write("file", "") / "cache"))
