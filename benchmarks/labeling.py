"""`suggest`'s query strategy, compared with random sampling and with scikit-activeml.

    python benchmarks/labeling.py --work DIR [--tables DIRECTORY] [--only NAME ...] [--trials 8]

`digits-example` is that example's split, from 20 labels to 130. Each *.csv.gz in DIRECTORY is a
shuffled table with a `label` column: its last quarter is the test set, and it goes from 50 labels
to 150. That part needs scikit-activeml. Finished tables are kept in DIR, and are not run again.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from tuner.config import RunConfig
from tuner.preprocessing.encoders import TableEncoder
from tuner.preprocessing.layout import NUMERIC
from tuner.study.annotation.simulate import (
    SimulationSchedule,
    sample_initial_rows,
    simulate_labeling,
)
from tuner.study.inputs import read_dataset

EXAMPLE = "digits-example"
SUITE = SimulationSchedule(start=50, batch=25, rounds=5)
PEERS = ("margin", "badge")


def simulate_example(trials: int, seeds: int) -> dict:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)
    train, test = (pl.DataFrame(a).with_columns(label=b) for a, b in ((X, y), (X_test, y_test)))
    options = {"file": train, "test": test, "label": "label", "trials": trials}
    return simulate_labeling(options, SimulationSchedule(20, 10, 12, seeds), ["auto"])["strategies"]


def simulate_table(path: Path, trials: int, seeds: int) -> dict:
    rows = pl.read_csv(path, infer_schema=False)
    train_count = len(rows) * 3 // 4
    options = {
        "file": rows[:train_count],
        "test": rows[train_count:],
        "label": "label",
        "trials": trials,
    }
    curves = simulate_labeling(options, SUITE._replace(seeds=seeds), ["auto"])["strategies"]
    runs = {name: curves[name]["runs"] for name in curves}
    errors = {
        name: [100 * (1 - run[-1]["test"]) for run in values] for name, values in runs.items()
    }
    errors |= {
        peer: [measure_peer_error(peer, options, seed) for seed in range(seeds)] for peer in PEERS
    }
    return {"errors": errors, "last": [run[-1] for run in runs["auto"]]}


def measure_peer_error(peer: str, options: dict, seed: int) -> float:
    """Logistic regression on standardised numbers and one-hots, from the same first labels."""
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, UncertaintySampling

    config = RunConfig(**options, seed=seed)
    oracle = read_dataset(config.file, config)
    encoder = TableEncoder.fit(oracle.schema, oracle.get_values())
    X, X_test = encoder.transform(oracle.get_values()), encoder.transform(oracle.get_test_values())
    scales = np.where((encoder.layout.kinds == NUMERIC) & (X.std(axis=0) > 0), X.std(axis=0), 1)
    X, X_test = ((rows - X.mean(axis=0)) / scales for rows in (X, X_test))
    y = np.where(sample_initial_rows(oracle, SUITE.start, config), oracle.labels, np.nan)
    model = SklearnClassifier(LogisticRegression(max_iter=1000), random_state=seed)
    strategy = UncertaintySampling("margin_sampling") if peer == "margin" else Badge()
    strategy.set_params(random_state=seed)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for _ in range(1, SUITE.rounds):
            rows = strategy.query(X, y, model, batch_size=SUITE.batch)
            y[rows] = oracle.labels[rows]
        return 100 * float((model.fit(X, y).predict(X_test) != oracle.test_labels).mean())


def compute_wilson_width(value: float, count: int) -> float:
    shrinkage = 1.96**2 / count
    return 2 * np.sqrt(shrinkage * value * (1 - value) + shrinkage**2 / 4) / (1 + shrinkage)


def print_example(curves: dict) -> None:
    print(f"{EXAMPLE}, test accuracy\nlabels ", *(f"{n:5}" for n in curves["auto"]["labels"]))
    for name, curve in curves.items():
        print(f"{name:7}", *(f"{score:.3f}" for score in curve["scores"]))


def print_suite(tables: dict) -> None:
    names = ("auto", "random", *PEERS)
    errors = {name: np.array([t["errors"][name] for t in tables.values()]) for name in names}
    differences = errors["auto"] - errors["random"]
    tolerances = 1 + 2 * differences.std(axis=1, ddof=1) / np.sqrt(differences.shape[1])
    print(f"{'test error, %':16}", *(f"{name:>7}" for name in names))
    for index, table in enumerate(tables):
        print(f"{table:16}", *(f"{errors[name][index].mean():7.1f}" for name in names))
    geometric_means = {
        name: np.exp(np.log(values.mean(axis=1) + 1).mean()) for name, values in errors.items()
    }
    last = [point for table in tables.values() for point in table["last"]]
    estimates = [(point["expected"], point["test"], point["fair"]) for point in last]
    widths = [
        (e["high"] - e["low"]) / compute_wilson_width(e["value"], size) for e, _, size in estimates
    ]
    figures = {
        f"ratio_to_{name}": geometric_means["auto"] / geometric_means[name] for name in names[1:]
    }
    figures |= {
        "tables_clearly_worse": (differences.mean(axis=1) > tolerances).sum(),
        "coverage": np.mean([e["low"] <= test <= e["high"] for e, test, _ in estimates]),
        "optimism": 100 * np.mean([e["value"] - test for e, test, _ in estimates]),
        "width": np.mean(widths),
        "widest": max(widths),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--trials", type=int, default=8, help="in each round")
    parser.add_argument("--seeds", type=int, default=3, help="two or more")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    paths = sorted(args.tables.glob("*.csv.gz")) if args.tables else []
    tables = {path.name.removesuffix(".csv.gz"): path for path in paths}
    results = {}
    for name in args.only or (EXAMPLE, *tables):
        cache_path = args.work / f"{name}-{args.trials}-trials-{args.seeds}-seeds.json"
        if not cache_path.exists():
            start, size = time.process_time(), (args.trials, args.seeds)
            result = (
                simulate_example(*size) if name == EXAMPLE else simulate_table(tables[name], *size)
            )
            cache_path.write_text(json.dumps(result))
            print(f"{name}: {time.process_time() - start:.0f} s of CPU", flush=True)
        results[name] = json.loads(cache_path.read_text())
    if EXAMPLE in results:
        print_example(results.pop(EXAMPLE))
    if results:
        print_suite(results)


if __name__ == "__main__":
    main()
