"""Reads a file in any supported format."""

import bz2
import collections
import contextlib
import csv
import gzip
import io
import itertools
import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from bs4 import UnicodeDammit
from python_calamine import CalamineError, SheetVisibleEnum

from spectf_jax.errors import DataWarning, InputError, format_option
from spectf_jax.tables.formats.aligned_text import measure_alignment, split_aligned_text
from spectf_jax.tables.formats.headers import SAMPLE_ROW_COUNT, apply_header
from spectf_jax.tables.options import ReadOptions

MAX_FILE_BYTES = 2 * 1024**3
CALENDAR_COLUMN = "VCALENDAR"  # Its one cell has the file, until the series' dates are known.
_MIN_ALIGNED_FRACTION = 0.1  # Of the first lines, for columns that are separated by spaces.
_COMMENT_PATTERN = re.compile(r"#[ #\n]")
_MAX_COMMENTED_HEADER_ROWS = 3
_SEPARATORS = "\t;|,"
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_ARROW_READERS = {
    ".parquet": pa.parquet.read_table,
    ".pq": pa.parquet.read_table,
    ".feather": pa.feather.read_table,
}
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    RuntimeError,  # A zip file with a password.
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    CalamineError,
)


class FileContents(NamedTuple):
    """A file's cells. With `has_row_numbers`, the index is the row number in the file."""

    frame: pd.DataFrame
    name: str
    has_row_numbers: bool = False
    separator: str | None = None
    messages: tuple[str, ...] = ()


def read_file(source: str | os.PathLike[str], role: str, options: ReadOptions) -> FileContents:
    """Returns the cells of `source`, parsed by its suffix. `-` is text on standard input."""
    path = Path(source).expanduser()
    name = "Standard input" if source == "-" else str(path)
    if source != "-" and (path.is_dir() or not path.exists()):
        raise InputError(f"There is no file {path}.")
    size_error = InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    if source != "-" and path.stat().st_size > MAX_FILE_BYTES:
        raise size_error
    try:
        with _open_decompressed(None if source == "-" else path) as (stream, suffix):
            data = bytearray()
            while len(data) <= MAX_FILE_BYTES and (block := stream.read(1 << 24)):
                data += block
        if len(data) > MAX_FILE_BYTES:
            raise size_error
        if suffix in _ARROW_READERS:
            table = _ARROW_READERS[suffix](pa.BufferReader(data))
            return FileContents(table.to_pandas(), name)
        if suffix in _WORKBOOK_SUFFIXES:
            return _read_workbook(
                bytes(data), name, role, options.sheet if role == "series" else None
            )
        return _read_text(bytes(data), name, role, options.encoding)
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise InputError(f"{name} cannot be read: {str(error).strip()}") from error


@contextlib.contextmanager
def _open_decompressed(path: Path | None) -> Iterator[tuple[IO[bytes], str]]:
    """Yields the decompressed stream of `path`, and the suffix of the decompressed file."""
    if path is None:
        yield sys.stdin.buffer, ""
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [info.filename for info in archive.infolist() if not info.is_dir()]
            files = [name for name in files if not Path(name).name.startswith(".")]
            if len(files) != 1:
                raise ValueError(f"it holds {len(files)} files. Unpack it and name one of them.")
            with archive.open(files[0]) as stream:
                yield stream, Path(files[0]).suffix.lower()
    else:
        opener = _DECOMPRESSORS.get(path.suffix.lower())
        with (opener or open)(path, "rb") as stream:
            yield stream, (path.with_suffix("") if opener else path).suffix.lower()


def _read_workbook(data: bytes, name: str, role: str, sheet: str | int | None) -> FileContents:
    """Returns `sheet`, else the sheet named `role`, else the first visible one with a table."""
    with pd.ExcelFile(io.BytesIO(data), engine="calamine") as workbook:
        hidden_names = {
            metadata.name
            for metadata in workbook.book.sheets_metadata
            if metadata.visible != SheetVisibleEnum.Visible
        }
        all_names = [str(title) for title in workbook.sheet_names]
        names = [title for title in all_names if title not in hidden_names] or all_names
        titles = {str(number): title for number, title in enumerate(names, 1)}
        # A hidden sheet is read only if `sheet` or the role of an additional table names it.
        is_default = sheet is None and role == "series"
        titles |= {title.casefold(): title for title in (names if is_default else all_names)}
        selected_title = titles.get(str(role if sheet is None else sheet).casefold())
        if sheet is not None and selected_title is None:
            raise InputError(f"{name} has no sheet {sheet!r}. Its sheets are {names}.")
        for title in [selected_title] if selected_title else names:
            cells = pd.read_excel(workbook, title, header=None, dtype=str, na_filter=False)
            if min(cells.shape) > 1:
                break
    if selected_title or len(names) == 1:
        return FileContents(apply_header(cells), name, has_row_numbers=True)
    hint = (
        f"Choose with {format_option('sheet')}." if role == "series" else f"Or call one {role!r}."
    )
    message = DataWarning(f"{name} has the sheets {names}, and {title!r} is read. {hint}")
    return FileContents(
        apply_header(cells), f"{name} (sheet {title!r}. {hint})", True, None, (message,)
    )


def decode_text(data: bytes, encoding: str | None) -> UnicodeDammit:
    """Decodes `data`, trying `encoding` first."""
    return UnicodeDammit(
        data, [encoding] if encoding else [], user_encodings=["utf-8", "windows-1252"]
    )


def _read_text(data: bytes, name: str, role: str, encoding: str | None) -> FileContents:
    if not data:
        raise ValueError("it is empty.")
    decoded = decode_text(data, encoding)
    text = io.StringIO(_remove_wrapping(decoded.unicode_markup or ""), newline=None)
    detected_encoding = decoded.original_encoding or "utf-8"
    messages: tuple[str, ...] = ()
    if detected_encoding != (encoding or "").lower() and not detected_encoding.startswith("utf"):
        messages = (
            f"{name} is read as {detected_encoding}. If letters look wrong, set "
            f"{format_option('encoding')}.",
        )
    head = text.read(csv.field_size_limit())
    text.seek(0)
    if "".join(head[:1000].split()).startswith(("{", "[{", "[]")):
        return FileContents(_read_json(text), name, messages=messages)
    if head.lstrip().upper().startswith("BEGIN:VCALENDAR"):
        if role != "events":
            raise ValueError(f"it is an iCalendar file. Give it as {format_option('events')}.")
        return FileContents(pd.DataFrame({CALENDAR_COLUMN: [text.read()]}), name, messages=messages)
    # The last comment lines may be the header.
    comments = list(itertools.takewhile(_COMMENT_PATTERN.match, io.StringIO(head)))
    skipped_lines = comments[:-_MAX_COMMENTED_HEADER_ROWS]
    head = head[text.seek(sum(map(len, skipped_lines))) :]
    separator, width, fraction = _detect_dialect(head)
    is_aligned = fraction < 1 and measure_alignment(head) >= max(fraction, _MIN_ALIGNED_FRACTION)
    if is_aligned and (cells := split_aligned_text(text.getvalue())) is not None:
        return FileContents(apply_header(cells, " "), name, True, " ", messages)
    cells = pd.read_csv(
        text,
        sep=separator,
        names=range(width),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        index_col=False,
    )
    cells.index += len(skipped_lines)
    return FileContents(apply_header(cells, separator), name, True, separator, messages)


def _remove_wrapping(text: str) -> str:
    """Returns `text` without Markdown code fences, and without NULs that pad its cells."""
    if text.startswith("```"):
        text = re.sub(r"(?m)^```\w*(?=\s*$)", "", text)
    if "\0" in text:
        text = re.sub(rf'(?<!\0)\0+(?=[{_SEPARATORS}"\r\n]|$)', "", text)
    return text


def _read_json(text: io.StringIO) -> pd.DataFrame:
    """Returns the frame in `text`: JSON Lines, an array of records, or an object of either."""
    try:
        document = json.load(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg}).") from error
        text.seek(0)
        return pd.DataFrame(
            [_parse_json_line(*line) for line in enumerate(text, 1) if line[1].strip()]
        )
    if isinstance(document, list):
        return pd.DataFrame(document)
    if {"columns", "data"} <= document.keys():
        return pd.DataFrame(document["data"], document.get("index"), document["columns"])
    nested = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    for value in nested.values():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return pd.DataFrame(value)
    return pd.DataFrame(nested or [document])


def _parse_json_line(line_number: int, line: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {line_number} is not a complete JSON object ({error.msg})."
        ) from error


def _detect_dialect(head: str) -> tuple[str, int, float]:
    """Returns a separator, its maximum width in `head`, and the fraction of rows of one width."""
    scores = {}
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in itertools.islice(rows, SAMPLE_ROW_COUNT) if row] or [1]
        width_counts = collections.Counter(width for width in widths if width > 1)
        scores[separator] = (max(width_counts.values(), default=0) / len(widths), max(widths))
    best_separator = max(scores, key=lambda separator: scores[separator][0])
    return best_separator, scores[best_separator][1], scores[best_separator][0]
