"""Inference of a text file's separator and quote, and tokenization of its records."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tuner.io.limits import MAX_LINE_CHARACTERS
from tuner.schema.cells import normalize_text
from tuner.schema.numbers import is_number

_SEPARATORS = "\t;|, "
_SINGLE_QUOTED = re.compile(r"(?m)(?:^|[,;\t|] ?)'[^'\n]*'(?=[,;\t|]|$)")
_UNSPLIT = re.compile(r"[\t;|,]|^\d+ +[-\d]")
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


class Dialect(NamedTuple):
    """A space as `separator` means any run of whitespace. `width` is the cell count of a row."""

    separator: str
    quote: str = '"'
    width: int = 0


class Record(NamedTuple):
    """The cells of `lines[start:end]`."""

    cells: list[str]
    start: int
    end: int


def infer_dialect(lines: Sequence[str], expected_names: Sequence[str] = ()) -> Dialect:
    """Choose the separator that gives rows of equal width with few separators left in cells."""
    data = [line for line in lines if line.strip() and not line.startswith(("#", "%", "//"))]
    lines = data if len(data) > 1 or len(data) > len(lines) / 2 else lines
    text = "\n".join(lines)
    single_quoted_count = len(_SINGLE_QUOTED.findall(text)) if '"' not in text else 0
    quote = "'" if single_quoted_count >= max(len(lines) / 2, 2) else '"'
    # Without a separator, each line is one cell.
    best, best_score = Dialect("\x1f", quote, 1), 0.0
    if lines and not re.search("[\t;|,]", lines[0]) and normalize_text(lines[0]) in expected_names:
        return best
    for separator in (character for character in _SEPARATORS if character in text):
        rows = [row for row, _, _ in split_records(lines, Dialect(separator, quote)) if any(row)]
        if not (widths := Counter(len(row) for row in rows if len(row) > 1)):
            continue
        width = max(widths, key=lambda width: (widths[width], width == len(rows[0])))
        splits_header = len(rows[0]) > 1 and (len(rows[0]) >= width or separator != " ")
        # Rows that end in empty cells are often saved without them.
        agreement = sum(1 if len(row) == width else 0.7 * (len(row) == width + 1) for row in rows)
        if splits_header and separator != " ":
            agreement += 0.7 * sum(len(row) < width for row in rows)
        agreement /= len(rows)
        cells = [cell.strip() for row in rows[:3] + rows[-10:] for cell in row[:30]]
        atomic_fraction = sum(separator == "\t" or _is_atomic(cell) for cell in cells) / len(cells)
        score = agreement + atomic_fraction / 2 + (len(rows[0]) == width) / 4
        if separator == " ":
            score = score - 0.15 if agreement > 0.6 and any(map(is_number, cells)) else 0
        if score > best_score and (agreement >= 0.6 or splits_header):
            best, best_score = Dialect(separator, quote, width), score
    return best


def _is_atomic(cell: str) -> bool:
    return not _UNSPLIT.search(cell) or (is_number(cell) and " " not in cell)


def split_records(
    lines: Sequence[str],
    dialect: Dialect,
    starts: Iterable[int] | None = None,
    is_last: bool = True,
) -> Iterator[Record]:
    """Tokenize the records that begin at `starts` (default: all). `lines` have no terminators.

    Unless `is_last`, a quoted cell that is still open ends the iteration with a record of no cells.
    """
    separator, quote, _ = dialect
    end = 0
    for start in range(len(lines)) if starts is None else starts:
        if start < end:
            continue
        line, end = lines[start], start + 1
        if quote not in line:
            yield Record(line.split(None if separator == " " else separator) or [""], start, end)
            continue
        reader = _make_reader((lines[index] for index in range(start, len(lines))), dialect)
        cells = []
        with suppress(csv.Error):
            cells = next(reader)
        end = start + reader.line_num
        if cells or is_last or end < len(lines):
            is_spurious = end > start + 1 and _has_spurious_quote(lines[start:end], dialect)
            if is_spurious or not cells:
                cells, end = _split_with_stray_quotes(line, dialect), start + 1
        yield Record(cells, start, end)


def _make_reader(lines: Iterable[str], dialect: Dialect, **options: Any) -> Any:
    if dialect.separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    options = {"strict": True, "skipinitialspace": True, "quotechar": dialect.quote, **options}
    return csv.reader((line + "\n" for line in lines), delimiter=dialect.separator, **options)


def _has_spurious_quote(lines: Sequence[str], dialect: Dialect) -> bool:
    """A quote in a comment, or in a tab-separated file without quoting, joins no lines."""
    are_complete = all(line.count("\t") == dialect.width - 1 for line in lines)
    return lines[0].startswith("# ") or (dialect.separator == "\t" and are_complete)


def _split_with_stray_quotes(line: str, dialect: Dialect) -> list[str]:
    """Allow spaces after a closing quote, backslash escapes, or quotes that are literal."""
    padding = rf"(?<={dialect.quote}) +(?={re.escape(dialect.separator)}|$)"
    for text, escape in ((re.sub(padding, "", line), None), (line, "\\")):
        with suppress(csv.Error):
            return list(next(_make_reader([text], dialect, escapechar=escape)))
    literal = line.split(None if dialect.separator == " " else dialect.separator)
    lenient = [cell.rstrip("\n") for cell in next(_make_reader([line], dialect, strict=False))]
    return lenient if len(lenient) == dialect.width != len(literal) else literal
