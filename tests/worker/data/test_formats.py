"""Data as people download it."""

import gzip
import json
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import tokenizers

from recipe_worker import UserError, stages
from recipe_worker.data import cache, text
from recipe_worker.data.tokenizer import load_tokenizer

SAMPLE = Path(__file__).parents[3] / "data/sample.txt"
RECORDS = [{"id": number, "text": f"Note {number}: één rivier."} for number in range(40)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()
ARRAY = ("\ufeff\r\n" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n")).encode()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), sink := pyarrow.BufferOutputStream(), 7)
    return sink.getvalue().to_pybytes()


def cached_tokens(tmp_path, dtype):
    (file,) = (tmp_path / "cache").glob("*.tokens")
    return np.fromfile(file, dtype).tolist()


def trained_tokenizer(tmp_path, kind=tokenizers.ByteLevelBPETokenizer, template=None):
    model = kind()
    model.train([str(SAMPLE)], vocab_size=500, special_tokens=["</s>", "<s>", "<unk>"], show_progress=False)
    if template:
        model.post_processor = tokenizers.processors.TemplateProcessing(template, None, [("</s>", 0), ("<s>", 1)])
    model.save(str(tmp_path / "tokenizer.json"))
    return model, str(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json.gz", gzip.compress(LINES)),
        ("a.jsonl.zst", zstd(LINES[:99]) + zstd(LINES[99:])),
        ("a.json", ARRAY),
        ("a.JSON.GZ", gzip.compress(ARRAY)),
        ("a.parquet", parquet(RECORDS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_gives_the_samples_of_plain_json_lines(load, write, tmp_path, name, content):
    plain = load(write("plain.jsonl", LINES), index_mapping_dir=str(tmp_path / "other"))
    assert np.array_equal(load(write(name, content)).samples("train", 0, 99), plain.samples("train", 0, 99))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl.gz", gzip.compress(LINES)[:-30], r"Cannot read .*a\.jsonl\.gz: Compressed file ended"),
        ("a.jsonl.gz", LINES, r"Cannot read .*a\.jsonl\.gz: Not a gzipped file"),
        ("a.jsonl.zst", zstd(LINES)[:-30], r"Cannot read .*a\.jsonl\.zst: Truncated"),
        ("a.json", b'[{"text": "a"}, {"te', r"a\.json is not JSON after item 1"),
        ("a.json", b'[{"text": "a"}, {"body": "b"}]', r'Item 2 of .*a\.json has no text under "text"'),
        ("a.jsonl", b'{"messages": []}', "If that is a conversation, set data.format=chat"),
        ("a.jsonl", b'{"text": null}', 'under "text", which holds None'),
        ("a.tar.gz", gzip.compress(b"a"), "is an archive"),
        ("a.parquet", parquet(RECORDS)[:-9], r"a\.parquet cannot be read as Parquet"),
        ("a.parquet", parquet([{"body": "a"}]), r"Row 1 of .*a\.parquet has no text.*it has: body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(load, write, name, content, message):
    with pytest.raises(UserError, match=message):
        load(write(name, content))


def test_a_folder_or_a_pattern_stands_for_its_files_in_order(load, write, shard, tmp_path):
    (tmp_path / "c[1]/sub").mkdir(parents=True)
    files = [write("c[1]/a.txt.gz", gzip.compress(b"a" * 99)), write("c[1]/sub/b.jsonl", LINES)]
    write("c[1]/README.md", "About this data")
    write("c[1]/.hidden.txt", "x")
    folder = load(tmp_path / "c[1]")
    assert folder.fingerprint == load(*files).fingerprint == load(f"{tmp_path}/c*/**/?.*").fingerprint
    assert "1 are left out for their extension, such as README.md" in folder.said[0]
    assert load(f"{tmp_path}/shard*").fingerprint == load(shard).fingerprint
    with pytest.raises(UserError, match=r"no data files at .*\*\.parquet"):
        load(f"{tmp_path}/*.parquet")


def test_a_blend_keeps_its_shares_in_every_stretch_and_reads_each_path_whole(load, write, shard):
    paths = [write("a.txt", "\x01" * 4000), write("b.txt", "\x02" * 99), shard]
    data = load(*paths, weights=[0.5, 0.3, 0.2], split=[80, 20], samples=245)
    rows = data.samples("train", 0, 245)
    kinds = np.where(rows[:, 0] == rows[:, 1], rows[:, 0], 0)
    assert {tuple(np.bincount(kinds[start : start + 10])) for start in range(235)} == {(2, 5, 3)}
    assert sorted(rows[kinds == 0, 0][:49]) == list(range(0, 392, 8))
    assert np.array_equal(data.samples("train", 17, 5), rows[17:22])
    assert data.said[-1] == f"{shard} has 400 training tokens, so this run is 1.0 epochs of it."


def test_validation_files_leave_all_of_the_paths_to_training(load, write):
    data = load(write("a.txt", "a" * 99), validation_paths=[str(write("b.txt", "b" * 99))])
    assert "has 100 training tokens" in data.said[-1]
    assert [set(data.samples(split, 0, 12).flat) for split in ("train", "validation")] == [{ord("a")}, {ord("b")}]


def test_a_file_that_a_pattern_takes_in_twice_or_from_the_validation_is_named(load, write, tmp_path):
    files = [write(name, letter * 99) for name, letter in (("a.txt", "a"), ("b.txt", "a"), ("v.txt", "v"))]
    said = load(f"{tmp_path}/*.txt", validation_paths=[str(files[2])]).said
    assert f"The validation file {files[2]} is trained on too, as {files[2]}." in said
    assert f"{files[1]} holds the same data as {files[0]}, and both are trained on." in said


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
@pytest.mark.parametrize("template", ["<s> $A", "$A </s>"])
def test_add_bos_follows_the_tokenizer_and_leaving_it_out_is_said(load, write, tmp_path, name, template):
    model, tokenizer = trained_tokenizer(tmp_path, template=template)
    path = write(name, '{"text": "The ferry"}\n' * 2 if name == "a.jsonl" else "The ferry")
    assert "BOS" not in str(load(path, tokenizer=tokenizer, add_bos=True).said)
    ids = model.encode("The ferry").ids
    expected = ids if ids[-1] == 0 else [*ids, 0]
    assert cached_tokens(tmp_path, "u2") == expected * (2 if name == "a.jsonl" else 1)
    assert ("BOS token <s>" in str(load(path, tokenizer=tokenizer).said)) == ("<s>" in template)


@pytest.mark.parametrize("kind", [tokenizers.ByteLevelBPETokenizer, tokenizers.SentencePieceBPETokenizer])
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_one_long_line_is_tokenized_in_passages_and_gives_the_tokens_of_the_whole(
    write, tmp_path, monkeypatch, kind, name
):
    monkeypatch.setattr(text, "LONG_LINE", 3000)
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 3000)
    model, file = trained_tokenizer(tmp_path, kind)
    line, lengths, tokenizer = SAMPLE.read_text().replace("\n", " "), [], load_tokenizer(file)
    encode = tokenizer.encode
    object.__setattr__(tokenizer, "encode", lambda texts: lengths.extend(map(len, texts)) or encode(texts))
    pieces = text.TextEncoder(tokenizer, "text", False).pieces(
        write(name, line if name == "a.txt" else json.dumps({"text": line}))
    )
    assert np.concatenate([piece() for piece in pieces]).tolist() == [*model.encode(line).ids, 0]
    assert max(lengths) < len(line) / 2


def test_text_is_cut_where_earlier_releases_cut_it(write, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 12)
    path = write("a.txt", "abcde\nabcde\nab\n\n\nabcdefghijklmnopq\nabc\nabcdefg\nabcd")
    *pieces, _ = (bytes(piece()) for piece in text.TextEncoder(load_tokenizer("bytes"), "", False).pieces(path))
    with path.open() as file:
        assert pieces == ["".join(lines).encode() for lines in iter(lambda: file.readlines(12), [])]


def test_tokenizing_goes_on_after_an_interruption_and_says_how_far_it_is(load, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 1000)
    monkeypatch.setattr(cache, "PART_PIECES", 2)
    monkeypatch.setattr(cache, "PROGRESS_SECONDS", 0)
    encoded, counts = cache.encoded, []

    def interrupted(pieces):
        yield from encoded(islice(pieces, 7))
        raise KeyboardInterrupt

    monkeypatch.setattr(cache, "encoded", interrupted)
    with pytest.raises(KeyboardInterrupt):
        load(SAMPLE)
    (third,) = tmp_path.glob("cache/*.parts/2-*")
    third.write_bytes(bytes(third.stat().st_size))
    monkeypatch.setattr(cache, "encoded", lambda pieces: (counts.append(len(part)) or part for part in encoded(pieces)))
    said = load(SAMPLE).said
    assert "from where an earlier try ended" in said[0] and "tokens so far" in said[1]
    assert bytes(cached_tokens(tmp_path, "u1")) == SAMPLE.read_bytes() + b"\0"
    assert 4000 < SAMPLE.stat().st_size - sum(counts) < 6000
    assert not list(tmp_path.glob("cache/*.parts"))


def test_a_later_start_reads_neither_the_text_nor_all_its_tokens(load, monkeypatch):
    first = load(SAMPLE)
    monkeypatch.delattr(cache, "content_of")
    monkeypatch.delattr(cache, "file_checksum")
    assert load(SAMPLE).fingerprint == first.fingerprint


def test_the_tokenizing_stage_reads_the_same_formats(load, write, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "_first_rank", lambda: SimpleNamespace(run_dir=tmp_path, notice=print))
    files = [write("a.json.gz", gzip.compress(ARRAY)), write("a.txt", "a" * 99)]
    stages.tokenize({"paths": [f"{tmp_path}/a.*"], "tokenizer": "bytes", "json_key": "text"})
    shard, direct = (load(*paths, split=[1, 0]).samples("train", 0, 99) for paths in ([tmp_path / "train"], files))
    assert np.array_equal(shard, direct)
