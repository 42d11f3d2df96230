"""The classes of a label column, and the values that mark a row as unlabeled."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_count, format_quoted_list, quote_text
from tuner.schema.cells import MISSING_VALUES, TRAILING_COMMENT, factorize, normalize_value
from tuner.schema.numbers import is_number, parse_number

UNLABELED = -1
MAX_CLASS_COUNT = 1_000
# These are used both as unlabeled markers and as class names.
_AMBIGUOUS_MARKERS = {"none", "nil", "missing", "undefined", "unknown", "tbd", "todo"}
_AMBIGUOUS_MARKERS |= {"-1", "-99", "-999", "-9999"}
UNLABELED_MARKERS = MISSING_VALUES - _AMBIGUOUS_MARKERS
UNLABELED_MARKERS |= {"unlabeled", "unlabelled", "not labeled", "not labelled"}
_REGIONS = {"eu", "emea", "apac", "latam", "europe", "asia", "sa"}
# A list from an annotation tool: ['login'], [3], [] or {"choices": ["login"]}, but not [0, 5].
_LABEL_LIST = re.compile(r"""(?:\{"choices": ?)?\[\s*(|-?\d+|['"].*['"])\s*\]\}?""")
_ZERO_PADDED = re.compile(r"0[0-9]+")
_NUMERAL = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?")


def normalize_label(text: str) -> str:
    """Like `normalize_value`, except that zero-padded codes such as 007, 07 and 7 differ."""
    return text.strip() if _ZERO_PADDED.fullmatch(text.strip()) else normalize_value(text)


def make_class_lookup(names: Sequence[str]) -> Callable[[str], int]:
    """Return a function from a label to its index in `names`, or -1.

    A spreadsheet rewrites 007 as 7 and 1.10 as 1.1, so a number that is not a class matches the
    only class with its value.
    """
    by_key = {normalize_label(name): index for index, name in enumerate(names)}
    values = [parse_number(name) for name in names]
    value_counts = Counter(values)
    by_value = {value: index for index, value in enumerate(values) if value_counts[value] == 1}

    def find_index(text: str) -> int:
        if (key := normalize_label(text)) in by_key:
            return by_key[key]
        return by_value.get(float(key), -1) if _NUMERAL.fullmatch(key) else -1

    return find_index


@dataclass(frozen=True)
class LabelEncoder:
    """`names` are the classes as the user spells them. `markers` are the unlabeled keys."""

    names: tuple[str, ...]
    markers: frozenset[str]
    notes: tuple[str, ...] = ()

    def encode(self, cells: pl.Series) -> np.ndarray:
        """Return each row's class index: -1 if unlabeled, `len(names)` for an unknown class."""
        find_index = make_class_lookup(self.names)

        def encode_text(text: str) -> int:
            for label in (text, _unwrap_list(text), TRAILING_COMMENT.sub("", text)):
                if (index := find_index(label)) >= 0 or normalize_label(label) in self.markers:
                    return index
            return len(self.names)

        texts, codes = factorize(cells)
        return np.array([*map(encode_text, texts)], np.int64)[codes]


def fit_label_encoder(
    cells: pl.Series, location: str, options: ReadOptions, annotations: Sequence[str]
) -> LabelEncoder:
    """`annotations` are labels from outside the table, which may add classes."""
    row_count, cells = len(cells), cells.drop_nulls()
    # The first distinct values suffice to reject a column of measurements or text.
    distinct, limit = cells.unique(maintain_order=True), 5 * MAX_CLASS_COUNT
    texts, codes = factorize(distinct[:limit] if len(distinct) > limit else cells)
    texts, commented = _strip_comments([_unwrap_list(text) for text in texts])
    spellings: dict[str, Counter[str]] = {}
    for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
        spellings.setdefault(normalize_label(text), Counter())[text.strip()] += count
    counts = {key: variants.total() for key, variants in spellings.items()}
    counts[""] = counts.get("", 0) + row_count - len(cells)
    markers, notes = _infer_markers(counts, location, options)
    if commented:
        notes.append(f"What follows # in a label is a comment, as in {quote_text(commented[0])}.")
    # Annotation tools join the labels of one row, as in login#billing.
    parts = {key: set(re.split(r" ?[#|;] ?", key)) for key in counts}
    single = counts.keys() - markers
    joined = [key for key in counts if len(parts[key]) > 1 and parts[key] <= single]
    if several := joined + list(filter(_LABEL_LIST.fullmatch, counts)):
        markers.update(several)
        notes.append(
            f"Rows that seem to have several labels, such as {quote_text(several[0])}, are read as"
            f" unlabeled ({sum(counts[key] for key in several):,}). Keep one label in each."
        )
    classes = {key: variants for key, variants in spellings.items() if key not in markers}
    if description := describe_non_classes({key: counts[key] for key in classes}):
        raise TuneError(
            t"{location} holds {description}, not classes. Name a column of classes with"
            t" {Option('label')}, or group its values into a few named ones."
        )
    names = {key: variants.most_common(1)[0][0] for key, variants in classes.items()}
    notes += _describe_spellings(list(classes.values()))
    if options.unlabeled_marker is None:
        # A word for missing that is on a minority of rows may be a class.
        notes += [
            f"{quote_text(next(iter(spellings[key])))} ({format_count(counts[key], 'row')}) is read"
            ' as unlabeled; --unlabeled-marker="" makes it a class.'
            for key in spellings
            if key in markers & MISSING_VALUES and key.isalpha() and 2 * counts[key] < row_count
        ]
    find_index = make_class_lookup(list(names.values()))
    for label in annotations:
        if normalize_label(label) not in markers and find_index(label) < 0:
            names.setdefault(normalize_label(label), label.strip())
    if options.rest is not None and len(names) == 1 and find_index(rest := str(options.rest)) < 0:
        names.setdefault(normalize_label(rest), rest.strip())
    order = sorted(sorted(names), key=parse_number) if all(map(is_number, names)) else sorted(names)
    return LabelEncoder(tuple(names[key] for key in order), frozenset(markers), tuple(notes))


def _describe_spellings(classes: list[Counter[str]]) -> list[str]:
    """Return notes on spellings that were merged, and on equal numbers that were not."""
    merged, by_value = [], dict[float, list[str]]()
    for variants in classes:
        texts = [text for text, _ in variants.most_common()]
        if len({" ".join(text.split()) for text in texts}) > 1:
            merged.append(f"{format_quoted_list(texts)} are one class.")
        if _NUMERAL.fullmatch(key := normalize_label(texts[0])):
            by_value.setdefault(float(key), []).append(texts[0])
    separate = [
        f"{format_quoted_list(names)} are different classes. If they are one, spell them alike."
        for names in by_value.values()
        if len(names) > 1
    ]
    return merged[:3] + separate[:3]


def _strip_comments(texts: list[str]) -> tuple[list[str], list[str]]:
    """Return the labels, and those with a comment. # starts one if its label also occurs alone."""
    stripped = [TRAILING_COMMENT.sub("", text) for text in texts]
    pairs = zip(texts, stripped, strict=True)
    commented = {text: normalize_value(label) for text, label in pairs if label != text}
    uncommented = {normalize_value(text) for text in texts if text not in commented}
    if any(key and key in uncommented for key in commented.values()):
        return stripped, list(commented)
    # A comment may also replace a label, but a single # may be a class.
    only_comments = [text for text, key in commented.items() if not key and text.strip() != "#"]
    return ["" if text in only_comments else text for text in texts], only_comments


def _unwrap_list(text: str) -> str:
    """Return the only item of a list, "" for an empty list, and any other `text` unchanged."""
    match = _LABEL_LIST.fullmatch(text.strip())
    is_single = match and not re.search(r"""['"],? ?['"]""", match[1])
    return match[1].strip("'\"") if match and is_single else text


def describe_non_classes(counts: Mapping[str, int]) -> str:
    """Return what values with these `counts` look like, or "" if they look like classes."""
    keys, total = list(counts), sum(counts.values())
    values = np.array([parse_number(key) for key in keys[: 2 * MAX_CLASS_COUNT]])
    values, examples = values[np.isfinite(values)], f"such as {format_quoted_list(keys[:3])}"
    if len(values) > 0.9 * min(len(keys), 2 * MAX_CLASS_COUNT):
        is_mostly_unique = len(keys) > total / 2
        if (values != np.round(values)).any():
            is_continuous = len(keys) > 12 or (is_mostly_unique and len(keys) > 3)
        else:
            density = len(values) / (np.ptp(values) + 1)
            is_enumeration = 0 <= values.min() <= 1 and density > 0.9
            singleton_count = sum(count == 1 for count in counts.values())
            has_tails = density > 0.3 and singleton_count > len(keys) / 12
            is_continuous = len(keys) > 20 and not is_enumeration
            is_continuous = is_continuous and (is_mostly_unique or has_tails)
        if is_continuous:
            return f"measurements ({examples})"
    if len(keys) > MAX_CLASS_COUNT:
        return f"more different values than the limit of {MAX_CLASS_COUNT:,} ({examples})"
    return f"names or free text ({examples})" if len(keys) > max(20, 0.9 * total) else ""


def _infer_markers(
    counts: dict[str, int], location: str, options: ReadOptions
) -> tuple[set[str], list[str]]:
    """Return the keys that mean unlabeled, and notes on the ambiguous ones."""
    markers, notes = set(UNLABELED_MARKERS), []
    if "+" in counts:
        markers.remove("-")
    # Beside regions or two-letter codes, NA is a class, unless it is the only marker of most rows.
    others = counts.keys() - markers
    are_codes = len(others) > 1 and all(len(key) == 2 and key.isalpha() for key in others)
    is_minority = counts[""] > 0 or 2 * counts.get("na", 0) < sum(counts.values())
    if "na" in counts and (_REGIONS & others or (are_codes and is_minority)):
        markers.remove("na")
        notes.append('"NA" is read as a class; --unlabeled-marker=NA makes it mean unlabeled.')
    if options.unlabeled_marker is not None:
        marker = normalize_label(str(options.unlabeled_marker))
        return markers | {marker} if marker else {""}, []
    classes = {key: count for key, count in counts.items() if key not in markers}
    labeled_count = sum(classes.values())
    has_unlabeled = labeled_count < sum(counts.values()) or options.unlabeled is not None
    rest = normalize_value(str(options.rest)) if options.rest is not None else None
    for key in sorted(_AMBIGUOUS_MARKERS & classes.keys() - {rest}):
        rivals = {other: count for other, count in classes.items() if other != key}
        fraction, is_mode = classes[key] / labeled_count, classes[key] > max([0, *rivals.values()])
        if has_unlabeled:
            is_marker: bool | None = False
        elif key == "-1":
            # If no row has the `rest` class, it must be the class of most rows with -1.
            is_rest_absent = rest is not None and rest not in classes
            is_marker = is_rest_absent or _is_minus_one_marker(set(rivals), fraction, is_mode)
        else:
            is_marker = None if is_mode and not options.hide_labels else False
        if is_marker is None:
            raise TuneError(
                t"{quote_text(key)} in {location} could be a class or mean unlabeled. Give"
                t" {Option('unlabeled_marker', key)} if it means unlabeled, or"
                t" {Option('unlabeled_marker', '')} if it is a class."
            )
        if is_marker:
            markers.add(key)
            notes.append('A label of -1 means unlabeled; --unlabeled-marker="" makes it a class.')
        elif fraction > 0.5 and rivals.keys() != {"1"}:
            notes.append(
                f"{quote_text(key)} is read as a class; --unlabeled-marker={key} makes it mean"
                " unlabeled."
            )
    return markers, notes


def _is_minus_one_marker(others: set[str], fraction: float, is_mode: bool) -> bool | None:
    """Return None if -1 is ambiguous beside the `others`."""
    if others == {"1"} or any(parse_number(other) < 0 for other in others):
        return False
    # Beside 0 and 1 it may be part of an ordinal scale, unless it is on most rows.
    is_ordinal = others <= {"0", "1"} or len(others) < 2
    return True if (fraction >= 0.75 if is_ordinal else is_mode) else None
