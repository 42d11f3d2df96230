"""Normalization of cell text and column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from tuner.schema.columns import TextValues

MISSING_VALUES = frozenset(
    {"", "?", "??", "-", "--", "---", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "n.a", "nan"}
    | {"-nan", "null", "(null)", "none", "nil", "missing", "<na>", "nat", "\\n", "(blank)"}
    | {"undefined", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    # Localized spellings of Excel's most common error values.
    | {"#error!", "#nv", "#n/d", "#n/b", "#н/д", "#wert!", "#valeur!", "#¡valor!", "#valor!"}
    | {"#¡div/0!"}
)
# In a category column, these words are levels of their own, distinct from a blank.
_ABSENCE_WORDS = {"none", "nil", "missing", "undefined"}
BOOLEAN_VALUES = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
BOOLEAN_VALUES |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
# Matches neither "Line #2" nor "#tag".
TRAILING_COMMENT = re.compile(r"(?:^|\s)#(?:\s.*|$)|\s#[^\W\d].*", re.DOTALL)
_DECIMAL = re.compile(r"([+-]?)0*([0-9]+)(?:\.0*|,(?!000$)0+|[.,]([0-9]+))?")
_SCIENTIFIC = re.compile(r"[+-]?[0-9]\.[0-9]+e[+-][0-9]{2}")
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY = re.compile("(?<=[a-z])(?=[A-Z])")
_TO_ASCII = str.maketrans("\u2212\u2019\u2018\u201c\u201d", "-''\"\"", "\ufeff\u200b\u200e\u200f\0")


def normalize_text(text: str) -> str:
    """Remove extra whitespace, zero-width characters and typographic variants."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFKC", text).translate(_TO_ASCII)
    return " ".join(text.split())


def is_missing(text: str | None) -> bool:
    return text is None or normalize_text(text).lower() in MISSING_VALUES


def normalize_value(text: str) -> str:
    """Return a key that is equal for spellings of one value: `Cat` and `cat `, `1` and `1.0`."""
    text = normalize_text(text).casefold()
    if _SCIENTIFIC.fullmatch(text):
        text = repr(float(text))
    if number := _DECIMAL.fullmatch(text):
        sign, integer, fraction = number.groups()
        text = integer + (f".{fraction}" if fraction else "")
        return f"-{text}" if sign == "-" and text != "0" else text
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def normalize_level(text: str | None) -> str:
    """Return `normalize_value(text)`, or "" for every spelling of a missing value."""
    key = normalize_value(text or "")
    return "" if key in MISSING_VALUES else key


def normalize_category(text: str) -> str:
    """Like `normalize_level`, except that words such as `None` are not missing."""
    key = normalize_value(text)
    return "" if key in MISSING_VALUES and key not in _ABSENCE_WORDS else key


def split_words(name: str) -> list[str]:
    """Split a column name such as `userId`, `user_id` or `User ID` into lowercase words."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", normalize_text(name)).casefold())


def normalize_name(name: str) -> str:
    return name.lower() if name.isascii() and name.isalnum() else "".join(split_words(name)) or name


def make_unique_names(names: Sequence[str] | None, width: int) -> list[str]:
    """Return `width` distinct names. A column without a name is named by its number."""
    unique_names: dict[str, None] = {}
    repeat_counts: Counter[str] = Counter()
    for index in range(width):
        base = normalize_text(names[index]) if names and index < len(names) else ""
        # Polars would interpret these names as patterns.
        base = f"[{base}]" if re.fullmatch(r"\*|\^.*\$", base) else base
        name = base = base or f"column {index + 1}"
        while name in unique_names:
            repeat_counts[base] += 1
            name = f"{base} ({repeat_counts[base] + 1})"
        unique_names[name] = None
    return list(unique_names)


def is_empty_column(cells: pl.Series) -> bool:
    texts = cast_to_text(cells.drop_nulls())
    return all(not (part.str.strip_chars() != "").any() for part in (texts[:10], texts))


def cast_to_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def factorize(cells: pl.Series) -> TextValues:
    """Return the distinct texts in order of appearance, and each row's index among them."""
    texts = cast_to_text(cells).fill_null("")
    distinct = texts.unique(maintain_order=True)
    codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)
    return TextValues(distinct.to_list(), codes.to_numpy())


def factorize_levels(
    cells: pl.Series, normalize: Callable[[str], str] = normalize_level
) -> TextValues:
    """Like `factorize`, with the spellings of each level merged."""
    texts, codes = factorize(cells)
    indices: dict[str, int] = {}
    merged = [indices.setdefault(normalize(text), len(indices)) for text in texts]
    return TextValues(list(indices), np.array(merged, np.int64)[codes])


def sample_texts(cells: pl.Series, size: int = 400) -> list[str]:
    """Return a sample of the cells that are not missing."""
    present = cells.drop_nulls()
    sample = cast_to_text(present[sample_indices(len(present), size)]).fill_null("").to_list()
    missing = set(filter(is_missing, set(sample)))
    texts = [text for text in sample if text not in missing]
    if len(texts) < size / 10 and len(present) > size:
        return sample_texts(present.filter(~cast_to_text(present).is_in(list(missing))))
    return texts


@lru_cache(16)
def sample_indices(count: int, size: int) -> np.ndarray:
    """Return at most `size` seeded random indices. A fixed stride could alias periodic data."""
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))
