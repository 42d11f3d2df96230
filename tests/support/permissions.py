"""Running commands on read-only files."""

import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def make_read_only(directory):
    for path in directory.iterdir():
        path.chmod(0o555)
    directory.chmod(0o555)
    try:
        yield
    finally:
        directory.chmod(0o755)


def build_unprivileged_command(*arguments):
    """Root ignores file modes unless it drops CAP_DAC_OVERRIDE."""
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    return [*prefix * (os.geteuid() == 0), sys.executable, "-m", "tuner", *arguments]


def run_unprivileged(*arguments):
    return subprocess.run(build_unprivileged_command(*arguments), capture_output=True, text=True)
