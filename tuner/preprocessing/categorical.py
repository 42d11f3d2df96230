"""The encoder for category columns."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tuner.preprocessing.column_encoder import ColumnEncoder, OnnxGraph, StoredState
from tuner.preprocessing.hashing import (
    HASH_MULTIPLIER,
    MAX_PLAINTEXT_LEVELS,
    MIN_ROW_COUNT,
    hash_text,
)
from tuner.preprocessing.layout import NUMERIC, ONE_HOT
from tuner.schema.cells import (
    BOOLEAN_VALUES,
    MISSING_VALUES,
    is_missing,
    normalize_category,
)
from tuner.schema.columns import Column, TextValues

_MAX_ONE_HOT_LEVELS = 100


@dataclass(frozen=True, eq=False)
class CategoricalEncoder(ColumnEncoder):
    """A one-hot column for each frequent level, and one that the other levels share.

    `levels` maps spellings, or their decimal hashes if `is_hashed`, to indices into `slots` (the
    one-hot column) and `rarity`. The last index stands for rare and unseen values. If many levels
    share a one-hot, `rarity` holds a log inverse frequency, which is encoded too; else it is empty.
    """

    levels: dict[str, int]
    is_hashed: bool
    one_hot_count: int
    slots: np.ndarray
    rarity: np.ndarray
    onnx_input = "categories"

    @property
    def kinds(self) -> list[int]:
        return [ONE_HOT] * self.one_hot_count + [NUMERIC] * bool(len(self.rarity))

    @property
    def lookup_table(self) -> np.ndarray:
        """The encoded row for each level index."""
        return self._encode_levels(np.arange(len(self.slots)))

    @classmethod
    def supports(cls, column: Column) -> bool:
        return column.type == "category"

    @classmethod
    def fit(cls, values: TextValues) -> Self:
        aliases = _find_boolean_aliases({normalize_category(text) for text in values.distinct})

        def normalize_cell(text: str) -> str:
            return aliases.get(key := normalize_category(text), key)

        counts = _count_levels(values, normalize_cell)
        retained = [level for level, count in counts.items() if count >= MIN_ROW_COUNT]
        retained.sort(key=lambda level: (-counts[level], level))
        frequent_count = min(len(retained), _MAX_ONE_HOT_LEVELS)
        slots = np.minimum(np.arange(len(retained) + 1), frequent_count)
        rarity = np.empty(0)
        if retained and len(counts) - frequent_count > _MAX_ONE_HOT_LEVELS:
            median_count = np.median(np.repeat(list(counts.values()), list(counts.values())))
            rarity = np.log(median_count / np.array([counts[level] for level in retained] + [1]))
        indices = {level: index for index, level in enumerate(retained)}
        spellings = aliases | {text: normalize_cell(text) for text in values.distinct}
        levels = indices | {text: indices[key] for text, key in spellings.items() if key in indices}
        if is_hashed := len(counts) > MAX_PLAINTEXT_LEVELS:
            levels = hash_spellings(levels)
        one_hot_count = frequent_count + (frequent_count < len(counts))
        return cls(levels, is_hashed, one_hot_count, slots, rarity)

    def find_level(self, text: str) -> int:
        """Return the level index of `text`, or -1 if it is rare or unseen."""
        if (index := self._look_up(text)) >= 0:
            return index
        return next((i for key in _list_keys(text) if (i := self._look_up(key)) >= 0), -1)

    def transform(self, values: TextValues) -> np.ndarray:
        indices = np.array([self.find_level(text) for text in values.distinct], np.int64)
        return self._encode_levels(indices)[values.codes]

    def _look_up(self, text: str) -> int:
        return self.levels.get(str(hash_text(text)) if self.is_hashed else text, -1)

    def _encode_levels(self, indices: np.ndarray) -> np.ndarray:
        block = (self.slots[indices][:, None] == np.arange(len(self.kinds))).astype(np.float32)
        if len(self.rarity):
            block[:, -1] = self.rarity[indices]
        return block

    def to_stored(self) -> StoredState:
        description = {
            "spellings": None if self.is_hashed else self.levels,
            "hashes": self.levels if self.is_hashed else None,
            "retains": ("hashes" if self.is_hashed else "plaintext") if self.levels else None,
            "one_hots": self.one_hot_count,
        }
        return description, {"slots": self.slots, "rarity": self.rarity}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        is_hashed, one_hot_count = description["spellings"] is None, description["one_hots"]
        levels = description["hashes" if is_hashed else "spellings"]
        return cls(levels, is_hashed, one_hot_count, arrays["slots"], arrays["rarity"])

    def add_onnx_nodes(self, graph: OnnxGraph, cells: str) -> str:
        keys = graph.add_node("Reshape", cells, np.array([-1], np.int64))
        attributes: dict[str, Any]
        if self.is_hashed and self.levels:
            keys, levels = _add_hash_nodes(graph, keys), self.levels
            attributes = {"keys_int64s": list(map(int, levels))}
        else:
            levels = _expand_spellings(self.levels) or {"": -1}  # LabelEncoder requires a key.
            attributes = {"keys_strings": list(levels)}
        attributes |= {"values_int64s": list(levels.values()), "default_int64": -1}
        indices = graph.add_node("LabelEncoder", keys, domain="ai.onnx.ml", **attributes)
        return graph.add_cast(graph.add_node("Gather", self.lookup_table, indices), np.float64)


def _find_boolean_aliases(levels: set[str]) -> dict[str, str]:
    """If `levels` are booleans, map every spelling of a boolean to "true" or "false"."""
    # Letters of both pairs, as in "f" and "y", are codes.
    has_codes = levels & {"t", "f"} and levels & {"y", "n"}
    if has_codes or not levels - {""} <= BOOLEAN_VALUES.keys():
        return {}
    return {text: str(value).lower() for text, value in BOOLEAN_VALUES.items()}


def _list_keys(text: str) -> list[str]:
    """A word such as `None` is a level if training had it, and otherwise a missing value."""
    return [normalize_category(text)] + [""] * is_missing(text)


def hash_spellings(levels: dict[str, int]) -> dict[str, int]:
    """Hash the keys of `levels`. Variants are added first, since a hash does not yield them."""
    return {str(hash_text(text)): index for text, index in _expand_spellings(levels).items()}


def _expand_spellings(levels: dict[str, int]) -> dict[str, int]:
    """Add the case and whitespace variants of each spelling, since ONNX matches text exactly."""
    texts = [*levels, *sorted(MISSING_VALUES), "NaN"]
    cased = [convert(text) for text in texts for convert in (str, str.upper, str.title)]
    padded = (variant for text in cased for variant in (text, f" {text}", f"{text} "))
    pairs = ((text, key) for text in padded for key in reversed(_list_keys(text)))
    return {text: levels[key] for text, key in pairs if key in levels} | levels


def _add_hash_nodes(graph: OnnxGraph, texts: str) -> str:
    """Compute `hash_text` of each of `texts`."""
    hashes = (
        graph.add_node("MurmurHash3", texts, domain="com.microsoft", seed=seed, positive=0)
        for seed in (0, 1)
    )
    high, low = (graph.add_cast(name, np.int64) for name in hashes)
    shifted = graph.add_node("Mul", high, np.array(HASH_MULTIPLIER, np.int64))
    return graph.add_node("Add", shifted, low)


def _count_levels(values: TextValues, key: Callable[[str], str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text, count in zip(values.distinct, np.bincount(values.codes).tolist(), strict=True):
        counts[key(text)] += count
    return counts
