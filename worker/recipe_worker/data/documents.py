"""Reads files of text and of records as streams, so that their size does not matter."""

import codecs
import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from recipe_worker import UserError

JSON_LINES = (".jsonl", ".ndjson", ".json")
BLOCK = 1 << 20
_PARQUET_ROWS = 256

# Where a record is, for errors, and what it holds.
Record = tuple[str, Any]


def format_of(path: Path) -> str:
    """The extension, looking past that of a compression."""
    return (path.with_suffix("") if path.suffix.lower() in (".gz", ".zst") else path).suffix.lower()


def has_records(path: Path) -> bool:
    return format_of(path) in (*JSON_LINES, ".parquet")


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with _open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding="utf-8-sig")


def content_of(path: Path) -> Iterator[bytes]:
    """What decides a file's tokens. Text is decoded, so a BOM, CRLF or compression leaves it the same data."""
    if format_of(path) == ".parquet":
        with _open_bytes(path) as binary:
            yield from iter(lambda: binary.read(BLOCK), b"")
    else:
        with open_text(path) as file:
            yield from iter(lambda: file.read(BLOCK).encode(), b"")


def records_of(path: Path, fields: Sequence[str]) -> Iterator[Record]:
    """Of a Parquet file, only these fields are read."""
    if format_of(path) == ".parquet":
        yield from _parquet_rows(path, fields)
        return
    with _open_bytes(path) as file:
        if file.peek(BLOCK).startswith(codecs.BOM_UTF8):
            file.read(len(codecs.BOM_UTF8))
        is_array = format_of(path) == ".json" and file.peek(BLOCK).lstrip().startswith(b"[")
        yield from _array_items(path, file) if is_array else _json_lines(path, io.TextIOWrapper(file, "utf-8"))


def field_of(record: Record, key: str, kind: type, what: str) -> Any:
    place, fields = record
    if isinstance(fields, dict) and isinstance(value := fields.get(key), kind):
        return value
    if not isinstance(fields, dict):
        raise UserError(f'{place} has no {what}, since it is not an object. Write each record as {{"{key}": ...}}.')
    if kind is str and isinstance(fields.get(key, fields.get("messages")), list):
        raise UserError(f"{place} has no {what}, but a list. If that is a conversation, set data.format=chat.")
    if key in fields:
        raise UserError(f'{place} has no {what} under "{key}", which holds {fields[key]!r:.40}. Fix or remove it.')
    names = ", ".join(fields) or "none"
    raise UserError(f'{place} has no {what} under "{key}". Set data.json_key to the right field; it has: {names}.')


def _json_lines(path: Path, file: TextIO) -> Iterator[Record]:
    for number, line in enumerate(file, 1):
        if not line.isspace():
            try:
                yield f"{path}:{number}", json.loads(line)
            except json.JSONDecodeError as error:
                advice = "Each line must be one whole object, unless a .json file holds one array of them."
                raise UserError(f"{path}:{number} is not JSON ({error.msg}). {advice}") from error


def _array_items(path: Path, file: io.BufferedReader) -> Iterator[Record]:
    import ijson

    number = 0
    try:
        for number, item in enumerate(ijson.items(file, "item", use_float=True), 1):
            yield f"Item {number} of {path}", item
    except ijson.JSONError as error:
        raise UserError(f"{path} is not JSON after item {number} ({str(error).splitlines()[0]}).") from error


def _parquet_rows(path: Path, fields: Sequence[str]) -> Iterator[Record]:
    with _explained(path):
        import pyarrow.parquet

        try:
            table = pyarrow.parquet.ParquetFile(path, buffer_size=BLOCK, pre_buffer=False)
            # Without the wanted field, all are read, so that the error can list them.
            names = table.schema_arrow.names
            columns = [name for name in fields if name in names] if fields[0] in names else None
            batches = table.iter_batches(_PARQUET_ROWS, columns=columns)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield f"Row {number} of {path}", _without_nulls(row)
        except pyarrow.ArrowInvalid as error:
            raise UserError(f"{path} cannot be read as Parquet: {error}") from error


def _without_nulls(row: dict[str, Any]) -> dict[str, Any]:
    """Parquet gives each nested object the fields that any other has, and a chat template would write them out."""

    def inner(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inner(item) for key, item in value.items() if item is not None}
        return [inner(item) for item in value] if isinstance(value, list) else value

    return {key: inner(value) for key, value in row.items()}


@contextlib.contextmanager
def _open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    with _explained(path), path.open("rb", buffering=0) as raw:
        stream: Any = raw
        if path.suffix.lower() == ".gz":
            stream = gzip.GzipFile(fileobj=raw)
        elif path.suffix.lower() == ".zst":
            import pyarrow

            stream = pyarrow.CompressedInputStream(raw, "zstd")
        yield io.BufferedReader(stream, BLOCK)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        advice = "Save it as UTF-8, either uncompressed or with a name that ends in .gz or .zst."
        raise UserError(f"{path} is not UTF-8 text ({error.reason}). {advice}") from error
    except ImportError as error:
        raise UserError(f"Reading {path} needs a Python package: pip install {error.name}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
