"""Whole commands, timed as processes on an otherwise idle machine.

python benchmarks/speed.py [peers] [commands] [trials] [rows]
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from command import TUNE, run_command

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent


def time_command(name, *arguments, directory=None, repeat=1, **options):
    """Return the median of `repeat` runs; without `directory`, each starts in an empty one."""
    runs = []
    for _ in range(repeat):
        with tempfile.TemporaryDirectory() as empty:
            runs.append(run_command(directory or Path(empty), *arguments, **options))
    run = sorted(runs)[repeat // 2]
    print(f"{name:46}{run.seconds:8.2f} s {run.megabytes:6.0f} MB", flush=True)
    return run


def time_peers(directory):
    ours = time_command("tune run --trials 200", "run", repeat=3).seconds
    time_command("  without pruning", "run", "--no-pruning")
    pinned = ("taskset", "-c", str(min(os.sched_getaffinity(0))), *TUNE)
    one = time_command("  on one core", "run", program=pinned, repeat=3).seconds
    print(f"all cores are {one / ours:.2f} times as fast as one")
    for name in ("jax", "torch"):
        theirs = time_command(
            f"Optuna with {name}",
            BENCHMARK_DIRECTORY / "peers.py",
            name,
            200,
            program=[sys.executable],
        ).seconds
        print(f"tune is {theirs / ours:.1f} times as fast")


def time_commands(directory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "compiled")}
    first = time_command("first run, 8 trials", "run", "--trials", 8, env=environment).seconds
    second = time_command("second run, 8 trials", "run", "--trials", 8, env=environment).seconds
    print(f"compiling: {first - second:.1f} s")
    time_command("run", "run", directory=directory)
    digits = pl.read_csv(BENCHMARK_DIRECTORY.parent / "data" / "digits.csv", infer_schema=False)
    digits.head(1000).write_csv(directory / "new.csv")
    for command in (
        "--help",
        "list",
        "export-best --out model",
        "predict model new.csv --out predicted.csv",
        "inspect new.csv",
        "report",
        "suggest --out sheet.csv",
    ):
        time_command(command, *command.split(), directory=directory, repeat=5)


def time_trials(directory):
    small = time_command("200 trials", "run", directory=directory).seconds
    size = sum(path.stat().st_size for path in (directory / "studies").glob("*.db*"))
    large = time_command("2,000 trials", "run", "--trials", 2000).seconds
    print(f"{large / small:.1f} times as long; the 200-trial database has {size / 1e6:.1f} MB")


def write_tables(directory):
    rng, centers = np.random.default_rng(0), np.random.default_rng(1).normal(0, 0.4, (10, 50))

    def make_table(count, labeled):
        cluster = rng.integers(10, size=count)
        cells = pl.DataFrame(rng.normal(centers[cluster]).round(4), [f"x{i}" for i in range(50)])
        labels = pl.Series(list("abcde")).gather(cluster % 5)
        return cells.with_columns(label=pl.when(pl.int_range(count) < labeled).then(labels)), labels

    make_table(20_000, 20_000)[0].write_csv(directory / "test.csv")
    make_table(100_000, 2000)[0].write_csv(directory / "small.csv")
    large, labels = make_table(1_000_000, 2000)
    large.write_csv(directory / "large.csv")
    large[labels.arg_sort()].write_csv(directory / "sorted.csv")


def prepare_tables(directory):
    # A child's peak memory starts from its parent's, so the parent must stay small.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_tables, (directory,))


def time_rows(directory):
    prepare_tables(directory)
    for name in ("small.csv", "sorted.csv", "large.csv"):
        run = time_command(
            f"run {name}", "run", name, "--test", "test.csv", "--json", directory=directory
        )
        print(f"  test accuracy {run.json['test']['value']:.4f}")
    for command in (
        "export-best --out model",
        "predict model large.csv --out predicted.csv",
        "suggest --out sheet.csv",
    ):
        time_command(command, *command.split(), directory=directory)


def main() -> None:
    parts = {
        "peers": time_peers,
        "commands": time_commands,
        "trials": time_trials,
        "rows": time_rows,
    }
    time_command("warming up", "run", "--trials", 8)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))


if __name__ == "__main__":
    main()
