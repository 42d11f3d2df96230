"""Inference of the label column."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_quoted_list, quote_text
from tuner.schema import labels
from tuner.schema.cells import factorize_levels, is_empty_column, normalize_name
from tuner.schema.inference import is_comment_name
from tuner.schema.matching import find_column
from tuner.schema.numbers import is_number
from tuner.schema.table import Table

LABEL_NAMES = frozenset({"label", "labels", "target", "classlabel", "truelabel", "groundtruth"})
# These are as often the names of features.
WEAK_LABEL_NAMES = frozenset({"class", "classes", "y", "outcome", "category", "classification"})
_LABEL = Option("label")


def select_label_column(
    table: Table,
    unlabeled: Table | None,
    roles: Mapping[str, str],
    options: ReadOptions,
    is_required: bool,
    has_sheets: bool,
) -> tuple[str | None, str]:
    """Return the label column and the reason, or None and the candidates.

    `roles` maps the columns that options exclude to those options.
    """
    if options.label is not None:
        if (name := find_column(table, options.label, "label")) in roles:
            options_given = t"{_LABEL} and {Option(roles[name])}"
            raise TuneError(t"{quote_text(name)} is given to both {options_given}. Drop one.")
        return name, "named by --label"
    if is_required and table.cells.width == 1:
        raise TuneError(
            f"{table.name} has only one column, and needs the label beside at least one other."
            " Separate cells by commas, semicolons, tabs or bars, and quote any that hold spaces."
        )
    label, reason, has_labels = _infer_label(table, roles, unlabeled, options.unlabeled_marker)
    if label is None and options.default_label in table.cells.columns:
        return options.default_label, "the study's label"
    # Sheets must not start a new label column beside one that was missed.
    if label is None and (is_required or (has_sheets and has_labels)):
        problem = f"could be {reason}" if reason else "is unclear, as no column looks like classes"
        raise TuneError(t"the label in {table.name} {problem}. Choose with {_LABEL}.")
    return label, reason


def _infer_label(
    table: Table, excluded: Collection[str], unlabeled: Table | None, marker: str | None
) -> tuple[str | None, str, bool]:
    """The last result is whether some column is named like a label or is mostly blank."""
    names = [name for name in table.cells.columns if name not in excluded]
    keys = {name: normalize_name(name) for name in names}
    named = [name for name in names if keys[name] in LABEL_NAMES]
    if len(named) == 1:
        return named[0], "named like a label", True
    if unlabeled is not None and table.has_header and unlabeled.has_header:
        unlabeled_keys = set(map(normalize_name, unlabeled.cells.columns))
        if len(absent := [name for name in names if keys[name] not in unlabeled_keys]) == 1:
            return absent[0], f"the only one that {unlabeled.name} lacks", True
    while names and names[-1].startswith("column ") and is_empty_column(table.cells[names[-1]]):
        names.pop()
    markers = labels.UNLABELED_MARKERS | {labels.normalize_label(marker or "")}
    profiles = {n: profile for n in names if (profile := _profile_classes(table.cells[n], markers))}
    hints = WEAK_LABEL_NAMES - ({"y"} if "x" in keys.values() else set())
    named = named or [name for name in profiles if keys[name] in hints]
    sparse = [name for name, (blank_rate, _, _) in profiles.items() if blank_rate > 0.5]
    likely = [name for name in named if name in sparse] or [*named, *sparse]
    if len(likely) == 1 and (named or len(profiles) == 1 or likely[0] == names[-1]):
        return likely[0], "named like a label" if named else "the only mostly blank one", True
    last = names[-1] if len(names) > 1 else ""
    if last in profiles and not likely:
        blank_rate, class_count, _ = profiles[last]
        # Without a header, or with more blanks than the others, the position is decisive.
        has_rival = table.has_header and any(
            (is_text or count <= class_count) and (blank_rate < 0.1 or rate >= blank_rate / 2)
            for name, (rate, count, is_text) in profiles.items()
            if name != last
        )
        if not has_rival:
            return last, "the last one", True
    is_unfilled = last and is_empty_column(table.cells[last])
    if is_unfilled and not likely and not is_comment_name(last):
        return last, "the last one", False
    ranked = sorted(profiles, key=lambda name: (name != last, profiles[name][1]))
    return None, format_quoted_list(dict.fromkeys([*likely, *ranked])), bool(likely)


def _profile_classes(cells: pl.Series, markers: frozenset[str]) -> tuple[float, int, bool] | None:
    """If `cells` may be classes, return the blank rate, the class count, and whether it is text."""
    if is_comment_name(cells.name) or cells.head(20_000).n_unique() > 2 * labels.MAX_CLASS_COUNT:
        return None
    levels, codes = factorize_levels(cells)
    counts = zip(levels, np.bincount(codes).tolist(), strict=True)
    classes = {key: count for key, count in counts if key not in markers}
    total = sum(classes.values())
    min_count = 1 if total <= len(cells) / 2 else 2
    if not min_count <= len(classes) <= max(10, total / 2) or labels.describe_non_classes(classes):
        return None
    return 1 - total / len(cells), len(classes), not all(map(is_number, classes))
