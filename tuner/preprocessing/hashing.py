"""How a model stores cell values: not at all if they are rare, and hashed if they may identify."""

import mmh3

MIN_ROW_COUNT = 5  # Category values and text terms in fewer rows are dropped.
MAX_PLAINTEXT_LEVELS = 20  # A category column with more levels stores their hashes.
HASH_MULTIPLIER = 2**31


def hash_text(text: str) -> int:
    """Return an int64 made of two 32-bit MurmurHash3 values, which ONNX Runtime can compute."""
    encoded = text.encode(errors="replace")
    return mmh3.hash(encoded, 0) * HASH_MULTIPLIER + mmh3.hash(encoded, 1)
