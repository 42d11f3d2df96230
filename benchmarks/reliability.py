"""Kill studies, stop them, and start many at once; compare each with an uninterrupted one.

python benchmarks/reliability.py [--kills 30] [--trials 200] [--batches 20] [--processes 8]
"""

import argparse
import random
import signal
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from command import export_manifest, load_trials, run_command, start_command


def count_stored_trials(directory: Path) -> int:
    uri = f"file:{directory}/studies/studies.db?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute("SELECT count(*) FROM trials").fetchone()[0]
    return 0


def check_kills(root: Path, count: int, total: int) -> bool:
    run, rng = ("run", "--example", "digits", "--trials", total), random.Random(0)
    run_command(root / "one job", *run, "--jobs", 1)
    run_command(root / "two jobs", *run, "--jobs", 2)
    start_up = run_command(root / "start-up", "run", "--trials", 1).seconds
    directory, stored_counts = root / "killed", []
    for _ in range(count):
        process, before = start_command(directory, *run), count_stored_trials(directory)
        # A third of the kills fall in start-up, which includes creating the database.
        if rng.random() < 1 / 3 or not stored_counts:
            time.sleep(rng.uniform(0, start_up))
        else:
            while count_stored_trials(directory) == before and process.poll() is None:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.1))
        count_at_kill = count_stored_trials(directory)
        process.kill()
        process.communicate()
        stored_counts.append(count_stored_trials(directory))
        assert stored_counts[-1] >= count_at_kill, "a stored trial was lost"
    run_command(directory, *run)
    print(f"trials stored after each kill: {stored_counts}")
    names = ("one job", "two jobs", "killed")
    results = {
        name: (load_trials(root / name, "digits"), export_manifest(root / name)) for name in names
    }
    same = {name: results[name] == results["one job"] for name in names[1:]}
    print(f"same trials and model as with one job: {same}")
    return all(same.values())


def check_signals(root: Path) -> bool:
    slowest = 0.0
    for example in ("digits", "employee"):
        for number in (signal.SIGINT, signal.SIGTERM):
            directory = root / f"{example} {number}"
            process = start_command(directory, "run", "--example", example, "--trials", 10_000)
            while count_stored_trials(directory) < 4:
                time.sleep(0.01)
            start_time = time.perf_counter()
            process.send_signal(number)
            assert "Expected accuracy" in process.communicate()[0]
            slowest = max(slowest, time.perf_counter() - start_time)
    print(f"slowest stop on Ctrl-C or SIGTERM, summary included: {slowest:.2f} s")
    return slowest < 2


def check_concurrency(root: Path, count: int, processes: int) -> bool:
    """Half of each batch runs one study, and the others a study each."""
    failures = 0
    for batch in range(count):
        directory = root / f"batch {batch}"
        names = ["shared" if index % 2 else f"own{index}" for index in range(processes)]
        run = ("run", "--example", "digits", "--trials", 4, "--study")
        for process in [start_command(directory, *run, name) for name in names]:
            stderr = process.communicate()[1]
            if process.returncode:
                failures += 1
                print(stderr)
        failures += sum(
            [trial[0] for trial in load_trials(directory, name)] != [0, 1, 2, 3] for name in names
        )
    print(f"{count} batches of {processes} processes on a new database: {failures} failures")
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("kills", 30), ("trials", 200), ("batches", 20), ("processes", 8)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        passed = [
            not args.kills or check_kills(root, args.kills, args.trials) & check_signals(root),
            check_concurrency(root, args.batches, args.processes),
        ]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
