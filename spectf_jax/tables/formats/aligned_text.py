"""Splits text whose columns are separated by spaces, below any preamble."""

import collections
import itertools
import re
from collections.abc import Callable

import pandas as pd

from spectf_jax.tables.time.periods import is_date_label

_SAMPLE_LINE_COUNT = 300
_MAX_HEADER_LINES = 3
_MIN_DATA_LINES = 3
# A date and its time of day are one token.
_TOKEN = re.compile(r"\d+[-/.]\w+[-/.]\d+ \d\d?:\d\d\S*(?: [AP]M\b)?|\S+")
_PHRASE = re.compile(r"\S+(?: \S+)*")
_VALUE = re.compile(r"[-+]?\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?[*#%a-z]?|\d+[-/:][\w:/ .+-]+")
_ADJACENT_NUMBERS = re.compile(r"[-+]?[\d.,]+\s+[-+]?[\d.,]+")
_RULE = re.compile(r"[-=_+#\s]*")

Splitter = Callable[[str], list[str]]


def measure_alignment(head: str) -> float:
    """Returns the fraction of the first lines of `head` that are values separated by spaces."""
    lines = [line.strip() for line in head.split("\n")[:_SAMPLE_LINE_COUNT] if line.strip()]
    # A comma between digits may be a decimal or a thousands mark.
    has_separator = re.compile(r"[\t;|]|,\D|\D,|^(?!.*  ).*,").search
    count = sum(not has_separator(line) and _is_data_line(line) for line in lines)
    return count / max(len(lines), 1)


def split_aligned_text(text: str) -> pd.DataFrame | None:
    """Returns the cells of `text` by line index, or None if it has no aligned columns."""
    lines = text.expandtabs().split("\n")
    is_data = [_is_data_line(line) for line in lines]
    lines = ["" if _RULE.fullmatch(line) else re.sub(r"^#", " ", line) for line in lines]
    nonempty_indices = [index for index, line in enumerate(lines) if line.strip()]
    runs = [
        list(run) for key, run in itertools.groupby(nonempty_indices, is_data.__getitem__) if key
    ]
    if not runs:
        return None
    start = next((run for run in runs if len(run) >= _MIN_DATA_LINES), runs[-1])[0]
    header_indices = [index for index in nonempty_indices if index < start][-_MAX_HEADER_LINES:]
    data = {index: lines[index] for index in nonempty_indices if index >= start and is_data[index]}
    if not header_indices:
        return None
    split, width = _select_splitter([lines[index] for index in header_indices], data)
    rows: list[list[str]] = [[] for _ in lines]
    for index in nonempty_indices:
        cells = split(lines[index])
        if index >= start:
            is_row = len(cells) == width or _VALUE.fullmatch(lines[index].split()[0])
            rows[index] = cells if is_row else [lines[index].strip()]
        elif index in header_indices and len(cells) == width:
            rows[index] = cells
    header = max((rows[index] for index in header_indices), key=lambda row: sum(map(bool, row)))
    for index in range(width - 1, 0, -1):  # Remarks after the last column have no name.
        if header[index]:
            break
        header[index] = f"column {index + 1}"
    width = max(map(len, rows))
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows]).iloc[header_indices[0] :]


def _is_data_line(line: str) -> bool:
    tokens = [] if line.startswith("#") else _TOKEN.findall(line)
    value_count = sum(bool(_VALUE.fullmatch(token)) for token in tokens)
    return len(tokens) > 1 and (value_count >= max(2, len(tokens) / 3) or is_date_label(tokens[0]))


def _select_splitter(headers: list[str], data: dict[int, str]) -> tuple[Splitter, int]:
    """Returns a splitter that suits one of `headers` and all `data` lines, and its cell count."""
    for pattern in (_PHRASE, _TOKEN):
        widths = {index: len(pattern.findall(line)) for index, line in data.items()}
        width = collections.Counter(widths.values()).most_common(1)[0][0]
        has_header = any(
            len(pattern.findall(line)) == width
            and (pattern is _TOKEN or _is_above(line, next(iter(data.values()))))
            for line in headers
        )
        if width > 1 and has_header and len(set(widths.values())) == 1:
            return pattern.findall, width
    # Some cells are blank or contain spaces, so the columns are found by position.
    spans = {match.span() for line in data.values() for match in _TOKEN.finditer(line)}
    candidates = [(_find_columns(spans, line), line) for line in reversed(headers)]
    columns, _ = max(candidates, key=lambda pair: sum(map(bool, _split_at(*pair))))
    is_misaligned = any(
        _ADJACENT_NUMBERS.search(cell) and not is_date_label(cell)
        for line in data.values()
        for cell in _split_at(columns, line)
    )
    if is_misaligned or len(columns) < 2:
        index = next((index for index in widths if widths[index] != width), next(iter(data)))
        raise ValueError(
            f"row {index + 1} has {widths[index]} values separated by spaces, which do not line up "
            "with the header. Write NA for a missing value, or separate the columns with commas."
        )
    return lambda line: _split_at(columns, line), len(columns)


def _is_above(header: str, line: str) -> bool:
    """Returns whether each phrase of `header` ends before the next column of `line` starts."""
    names, cells = (list(_PHRASE.finditer(text)) for text in (header, line))
    return all(name.end() <= cell.start() for name, cell in zip(names, cells[1:], strict=False))


def _find_columns(data_spans: set[tuple[int, int]], header: str) -> list[tuple[int, int]]:
    """Returns the character range of each column, from the tokens of the data and of `header`."""
    header_spans = {match.span() for match in _TOKEN.finditer(header)}
    ranges: list[tuple[int, int]] = []
    for start, stop in sorted(data_spans | header_spans):
        if ranges and start <= ranges[-1][1]:
            start, stop = ranges[-1][0], max(stop, ranges.pop()[1])
        ranges.append((start, stop))
    columns = ranges[:1]
    for start, stop in ranges[1:]:
        # A range with only a name or only data is a further word of an adjacent column.
        is_complete = all(
            any(left <= span[0] < right for span in spans)
            for spans in (data_spans, header_spans)
            for left, right in (columns[-1], (start, stop))
        )
        is_after_name = any(span[0] < columns[-1][1] for span in header_spans)
        if is_after_name and not is_complete and start - columns[-1][1] == 1:
            start = columns.pop()[0]
        columns.append((start, stop))
    return columns


def _split_at(columns: list[tuple[int, int]], line: str) -> list[str]:
    """Returns the cells of `line` in `columns`, or one cell if it has text outside them."""
    cells = [line[start:stop].strip() for start, stop in columns]
    return cells if " ".join(cells).split() == line.split() else [line.strip()]
