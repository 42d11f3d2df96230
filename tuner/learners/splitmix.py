"""The random number generator of the compiled kernels."""

import numpy as np

from tuner.compiled import compile_internal_function


@compile_internal_function
def sample_integer(rng_state: np.ndarray, limit: int) -> int:
    """Advance the SplitMix64 `rng_state`, and return an integer in `range(limit)`."""
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]
