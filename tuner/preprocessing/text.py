"""The encoder for text columns: the normalized sum of a text's term vectors.

Terms are words, word pairs and character n-grams, so a typo or an unseen word still contributes.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from tuner.preprocessing.column_encoder import ColumnEncoder, StoredState
from tuner.preprocessing.hashing import hash_text
from tuner.preprocessing.layout import EMBEDDING
from tuner.schema.cells import normalize_level, sample_indices
from tuner.schema.columns import Column, TextValues

_MAX_TEXT_LENGTH = 5000
_MAX_FIT_TEXTS = 8000
_MAX_FIT_TOKENS = 600_000
_MAX_DUPLICATES = 8  # Or the most frequent line of a log would dominate the decomposition.
_BLOCK_CHARACTERS = 300_000
_NGRAM_SIZES = (3, 4, 5)
# In scripts without spaces, each character is a word.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff]|[?!$€£%]|"
    r"(?:[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[\u0900-\u0dff])+"
)
# Addresses, ids and counts differ in every line of a log. Three-digit codes such as 404 are kept.
_VARIABLE_NUMBER = re.compile(
    r"\b0x[0-9a-f]+|\b(?=[a-f]*[0-9])[0-9a-f]{6,}\b|[0-9]{4,}|(?<![0-9])[0-9][0-9]?(?![0-9])"
)


def extract_tokens(text: str) -> list[str]:
    """Return the distinct words and word pairs of `text`."""
    normalized = _VARIABLE_NUMBER.sub("0", normalize_level(text[:_MAX_TEXT_LENGTH]))
    words = _WORD.findall(normalized.replace("n't", " not"))
    return list(dict.fromkeys(chain(words, map(" ".join, pairwise(words)))))


def extract_terms(token: str) -> list[str]:
    """Return `token` and, for a word, its character n-grams with the prefix #."""
    if " " in token or len(token) > 30:
        return [token]
    word = f"<{token}>"
    return [token, *(f"#{word[i : i + n]}" for n in _NGRAM_SIZES for i in range(len(word) - n + 1))]


@dataclass(frozen=True, eq=False)
class TextEncoder(ColumnEncoder):
    """`vectors` has a row for each term, and `hashes` has that term's hash."""

    hashes: np.ndarray
    vectors: np.ndarray

    @property
    def kinds(self) -> list[int]:
        return [EMBEDDING] * self.vectors.shape[1]

    @classmethod
    def supports(cls, column: Column) -> bool:
        return column.type == "text"

    @classmethod
    def fit(cls, values: TextValues) -> Self:
        from tuner.preprocessing.term_vectors import learn_term_vectors  # SciPy is slow to import.

        sample = sample_indices(len(values.codes), _MAX_FIT_TEXTS)
        duplicate_counts: Counter[tuple[str, ...]] = Counter()
        documents, token_count = [], 0
        for code in values.codes[np.random.default_rng(0).permutation(sample)]:
            tokens = tuple(extract_tokens(values.distinct[code]))
            duplicate_counts[tokens] += 1
            is_usable = tokens and duplicate_counts[tokens] <= _MAX_DUPLICATES
            if is_usable and token_count < _MAX_FIT_TOKENS:
                documents.append(tokens)
                token_count += len(tokens)
        terms, vectors = learn_term_vectors(documents, extract_terms)
        return cls(np.array([hash_text(term) for term in terms], np.int64), vectors)

    def transform(self, values: TextValues) -> np.ndarray:
        texts = values.distinct
        ends = np.cumsum([min(len(text), _MAX_TEXT_LENGTH) for text in texts])
        starts = np.unique(ends // _BLOCK_CHARACTERS, return_index=True)[1].tolist()
        embeddings = np.empty((len(texts), self.vectors.shape[1]), np.float32)
        for start, stop in pairwise([*starts, len(texts)]):
            embeddings[start:stop] = self._embed_texts(texts[start:stop])
        return embeddings[values.codes]

    @cached_property
    def _term_indices(self) -> dict[int, int]:
        return {term_hash: index for index, term_hash in enumerate(self.hashes.tolist())}

    def _embed_texts(self, texts: list[str]) -> np.ndarray:
        term_indices = self._term_indices
        token_indices: dict[str, int] = {}
        documents = [
            [token_indices.setdefault(token, len(token_indices)) for token in extract_tokens(text)]
            for text in texts
        ]
        token_terms = [
            [
                term_indices[key]
                for key in map(hash_text, extract_terms(token))
                if key in term_indices
            ]
            for token in token_indices
        ]
        sums = _sum_groups(_sum_groups(self.vectors, token_terms), documents)
        return sums / np.sqrt(np.einsum("ij,ij->i", sums, sums)[:, None] + 1e-20)

    def to_stored(self) -> StoredState:
        return {"retains": "hashes"}, {"hashes": self.hashes, "vectors": self.vectors}

    @classmethod
    def from_stored(cls, description: Any, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["hashes"], arrays["vectors"])


def _sum_groups(vectors: np.ndarray, groups: list[list[int]]) -> np.ndarray:
    """Return, for each list of row indices in `groups`, the sum of those `vectors`."""
    sizes = np.fromiter(map(len, groups), np.int64, len(groups))
    sums = np.zeros((len(groups), vectors.shape[1]), np.float32)
    if sizes.any():
        members = vectors[np.fromiter(chain.from_iterable(groups), np.int64)]
        sums[sizes > 0] = np.add.reduceat(members, (np.cumsum(sizes) - sizes)[sizes > 0])
    return sums
