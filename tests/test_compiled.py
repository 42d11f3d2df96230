"""The cache of compiled kernels."""

import os

import pytest

KERNELS = """
from tuner.compiled import compile_kernel

@compile_kernel
def double(value):
    return 2 * value

@compile_kernel
def double_and_increment(value):
    return double(value) + 1

print(double_and_increment(20))
"""


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_damaged_numba_cache_is_rebuilt(tmp_path, start_process, pattern):
    (tmp_path / "kernels.py").write_text(KERNELS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert start_process("kernels", env=environment).communicate() == ("41\n", "")
    paths = list((tmp_path / "cache").rglob(pattern))
    assert len(paths) == 2
    for path in paths:
        path.write_bytes(path.read_bytes()[:50])
    assert start_process("kernels", env=environment).communicate() == ("41\n", "")
    assert all(path.stat().st_size > 50 for path in paths)
