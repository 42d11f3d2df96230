"""The ensemble's test error without each component of the method.

python benchmarks/ablation.py DIRECTORY [--only NAME ...] [--draws 2] [--trials 96]

Each *.csv.gz in DIRECTORY is a shuffled table with a `label` column. Its last quarter is the test
set, and seven rows per class (fifty at least) keep their labels. Trials are sampled at random and
trained once, so a new selection rule takes one line in `VARIANTS` and no more training.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.hyperparameters import FOCUSES, SCALINGS, TEACHERS
from tuner.model.builder import assess_trials, build_ensemble
from tuner.search.executor import TrialJob, execute_trial, limit_blas_threads
from tuner.search.space import get_search_space, map_from_unit, restrict_space
from tuner.study.inputs import read_dataset
from tuner.study.rounds import encode_sample
from tuner.validation.problem import build_problem
from tuner.validation.task import TaskConfig
from tuner.validation.trial import TrialConfig, sort_by_loss


def exclude_values(name, *values):
    return lambda trials: [trial for trial in trials if trial.params.get(name) not in values]


VARIANTS = {
    "everything": lambda trials: trials,
    "labeled rows only": lambda trials: [trial for trial in trials if trial.supervised_only],
    "the best trial alone": lambda trials: sort_by_loss(trials)[:1],
    "no unsupervised penalty": lambda trials: [
        replace(t, loss=t.validation_losses.mean()) for t in trials
    ],
    "no teacher": exclude_values("teacher", *TEACHERS[1:]),
    **{f"no teacher {name}": exclude_values("teacher", name) for name in TEACHERS[1:]},
    "no focus": exclude_values("focus", *FOCUSES[1:]),
    **{f"no focus {name}": exclude_values("focus", name) for name in FOCUSES[1:]},
    "standard scaling only": exclude_values("scaling", *SCALINGS[1:]),
    **{f"no scaling {name}": exclude_values("scaling", name) for name in SCALINGS[1:]},
}


def measure_errors(path, draw, trial_count):
    rows, rng = pl.read_csv(path, infer_schema=False), np.random.default_rng(draw)
    train_count, class_count = len(rows) * 3 // 4, rows["label"].n_unique()
    while True:
        is_labeled = rng.permutation(train_count) < max(50, 7 * class_count)
        if rows["label"][:train_count].filter(is_labeled).n_unique() == class_count:
            break
    train = rows[:train_count].with_columns(label=pl.when(pl.Series(is_labeled)).then("label"))
    dataset = read_dataset(train, ReadOptions(label="label", test=rows[train_count:]))
    encoded, encoder, _ = encode_sample(dataset, seed=0)
    problem = build_problem(encoded, TaskConfig(), seed=0)
    trials, models = [], {}
    for number in range(trial_count):
        supervised_only = number % 6 == 0
        space = restrict_space(get_search_space("default"), "default", "mlp", supervised_only)
        config = TrialConfig(
            number=number,
            params={name: map_from_unit(bounds, rng.random()) for name, bounds in space.items()},
            split_index=number // 6 % len(problem.splits),
            supervised_only=supervised_only,
        )
        job = TrialJob(config, "default", "numba", None)
        trial, models[number] = execute_trial(problem, job, np.zeros(1, np.uint8))
        if not trial.pruned_reason:
            trials.append(trial)
    errors, test = {}, encoder.transform(dataset.get_test_values())
    for name, select_trials in VARIANTS.items():
        assessment = assess_trials(problem, select_trials(trials))
        ensemble = build_ensemble(problem, assessment, trials, "default", models.get)
        predicted = ensemble.decide_classes(ensemble.predict_proba(test))
        errors[name] = 100 * np.mean(predicted != dataset.test_labels)
    return {"table": path.name.split(".")[0], **errors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--trials", type=int, default=96)
    args = parser.parse_args()
    paths = sorted(args.directory.glob("*.csv.gz"))
    paths = [path for path in paths if not args.only or path.name.split(".")[0] in args.only]
    tasks = [(path, draw, args.trials) for path in paths for draw in range(args.draws)]
    with limit_blas_threads(), ThreadPoolExecutor(3) as executor:
        tables = pl.DataFrame(list(executor.map(lambda task: measure_errors(*task), tasks)))
    tables = tables.group_by("table").mean()
    for name in VARIANTS:
        costs = tables[name] - tables["everything"]
        print(
            f"{name:24}{tables[name].mean():6.2f}% {costs.mean():+6.2f}, "
            f"most on {tables['table'][costs.arg_max()]} ({costs.max():+.1f})"
        )


if __name__ == "__main__":
    main()
