"""The employee example on one Dask worker and on two, and with one of two killed midway.

python benchmarks/cluster.py [--trials 60]
"""

import argparse
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

from command import export_manifest, load_trials, run_command
from distributed import LocalCluster

import tuner


def measure_scheduler(address: str, total: int) -> None:
    """This process runs both the search's scheduler and Dask's, so its CPU time bounds both."""
    options = {
        "example": "digits",
        "storage": ":memory:",
        "search": {"steps": 1},
        "cluster": address,
    }
    times = []
    tuner.run(trials=total, progress=lambda _: times.append(time.process_time()), **options)
    seconds_per_trial = (times[-1] - times[0]) / (total - 1)
    rate = 1 / seconds_per_trial
    print(f"schedulers: {1000 / rate:.1f} ms of CPU a trial, {rate:.0f} a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60)
    run = ("run", "--example", "employee", "--json", "--trials")
    total, seconds = parser.parse_args().trials, {}
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        run_command(root / "local", *run, total)
        for workers in (1, 2):
            cluster_size = {"n_workers": workers, "threads_per_worker": 1}
            with LocalCluster(
                **cluster_size, host="127.0.0.1", dashboard_address="127.0.0.1:0"
            ) as cluster:
                cluster_option = ("--cluster", cluster.scheduler_address)
                run_command(root / f"warm {workers}", *run, 2 * workers, *cluster_option)
                seconds[workers] = run_command(
                    root / str(workers), *run, total, *cluster_option
                ).seconds
                print(f"{workers} workers: {seconds[workers]:.1f} s")
                if workers == 2:
                    measure_scheduler(cluster.scheduler_address, 4 * total)
                    killed_pid = cluster.workers[0].pid
                    threading.Timer(seconds[2] / 2, os.kill, (killed_pid, signal.SIGKILL)).start()
                    run_command(root / "killed", *run, total, *cluster_option)
                    assert cluster.workers[0].pid != killed_pid
        print(f"two workers give {seconds[1] / seconds[2]:.2f} times one")
        local, killed = (
            (load_trials(root / name, "employee"), export_manifest(root / name))
            for name in ("local", "killed")
        )
    print(f"with a worker killed, the same trials and model as the local study: {local == killed}")


if __name__ == "__main__":
    main()
