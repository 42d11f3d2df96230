"""Learn the first trials and the prior of the ensemble weights from many tables.

python benchmarks/meta_learning.py TABLE.csv.gz ... --cache DIRECTORY

Each table is shuffled and has a `label` column. Its last quarter is the test set, and seven rows
per class (at least fifty) keep their labels. A table gets one draw of labels for each time that it
is listed, and every second draw adds six random columns. A fixed grid of candidates is
cross-validated once per draw. The rest works on their cached predictions, and minimizes the
ensemble's Brier score on the test rows, as a geometric mean over the tables.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.hyperparameters import FOCUSES, SCALINGS, TEACHERS
from tuner.preprocessing.dataset import EncodedDataset
from tuner.preprocessing.encoders import TableEncoder
from tuner.preprocessing.operations import apply_operations
from tuner.search.executor import limit_blas_threads
from tuner.study.inputs import read_dataset
from tuner.validation.cross_validation import cross_validate
from tuner.validation.problem import build_problem
from tuner.validation.selection import (
    WeightPrior,
    compute_member_count,
    compute_member_weights,
    get_family,
)
from tuner.validation.task import TaskConfig
from tuner.validation.trial import TrialConfig

FIRST_DRAW = 3  # Draws 0 to 2 are reserved for evaluation.
SELECTION_CYCLES = 8
# The required learner, if any, and `supervised_only`.
ROLE_CYCLE = [("mlp", False), (None, True), ("mlp", False), (None, False)]
PRIORS = [WeightPrior(*values) for values in product([1, 2, 3, 5, 8], [0, 0.25, 0.5, 1, 2, 4])]


def make_grid(learner, **choices):
    rows = product(*choices.values())
    return [{"learner": learner, **dict(zip(choices, row, strict=True))} for row in rows]


CHEAP_FOCUSES = ("none", "relevance")
# Candidates without a `teacher` are supervised-only.
CANDIDATES = [
    *make_grid("mlp", scaling=SCALINGS, focus=FOCUSES, teacher=TEACHERS)[::2],
    *make_grid("linear", scaling=SCALINGS, focus=["relevance"], teacher=["trees", "gaussians"]),
    *make_grid("boosting", scaling=["log"], focus=CHEAP_FOCUSES, teacher=["linear", "graph"]),
    *make_grid("mlp", scaling=["standard", "binned", "log"], focus=["none", "columns"]),
    *make_grid("linear", scaling=SCALINGS, focus=CHEAP_FOCUSES, l2_penalty=[0.01, 0.2]),
    *make_grid("boosting", scaling=["log", "principal"], focus=CHEAP_FOCUSES, tree_depth=[3, 5]),
]
TRIALS = [
    TrialConfig(number=number, params=params, supervised_only="teacher" not in params)
    for number, params in enumerate(CANDIDATES)
]


class Evaluation(NamedTuple):
    """Each candidate's summed validation loss, and the Gram matrix of their test residuals."""

    loss_sums: np.ndarray
    gram: np.ndarray
    weight: float = 1.0


def load_task(path, draw):
    """Return the problem, and the encoded test rows with their labels."""
    table, rng = pl.read_csv(path, infer_schema=False), np.random.default_rng(draw)
    if draw % 2 == 0:
        noise = rng.normal(size=(6, len(table))).round(3).astype(str)
        table = table.with_columns(pl.Series(f"noise_{i}", cells) for i, cells in enumerate(noise))
    train_size, class_count = len(table) * 3 // 4, table["label"].n_unique()
    while True:
        is_labeled = rng.permutation(train_size) < max(50, 7 * class_count)
        counts = table["label"][:train_size].filter(is_labeled).unique_counts()
        if len(counts) == class_count and counts.min() >= 2:
            break
    train = table[:train_size].with_columns(label=pl.when(pl.Series(is_labeled)).then("label"))
    dataset = read_dataset(train, ReadOptions(label="label", test=table[train_size:]))
    encoder = TableEncoder.fit(dataset.schema, dataset.get_values())
    matrix = encoder.transform(dataset.get_values())
    encoded = EncodedDataset(matrix, encoder.layout, dataset.labels, class_count)
    problem = build_problem(encoded, TaskConfig(), seed=0)
    return problem, encoder.transform(dataset.get_test_values()), dataset.test_labels


def evaluate_candidates(path, draw, cache_directory):
    cache_path = cache_directory / f"{path.name}-{draw}.npz"
    if not cache_path.exists():
        problem, test_matrix, test_labels = load_task(path, draw)
        dataset, loss_sums, probabilities = problem.dataset, [], []
        for trial in TRIALS:
            params = {**trial.params, "column_set": "compact"}
            result, model = cross_validate(problem, replace(trial, params=params))
            scaler = dataset.fit_scaler(dataset.resolve_scaler_name(params["scaling"], "compact"))
            loss_sums.append(result.loss * len(result.validation_losses))
            probabilities.append(model.predict_proba(apply_operations(scaler, test_matrix)).mean(0))
        np.savez(cache_path, loss_sums=loss_sums, probabilities=probabilities, labels=test_labels)
    cached = np.load(cache_path)
    probabilities, labels = cached["probabilities"], cached["labels"]
    residuals = (probabilities - np.eye(probabilities.shape[2])[labels]).reshape(len(TRIALS), -1)
    return Evaluation(cached["loss_sums"], residuals @ residuals.T / len(labels))


def compute_brier_score(evaluations, trials, prior):
    """Return the mean log test Brier score of the ensemble of `trials` and of the best of them.

    The second term is less noisy, and rewards a trial that suits only a few tables.
    """
    numbers, families = np.array([trial.number for trial in trials]), list(map(get_family, trials))
    member_count, scores = compute_member_count(2 * len(trials)), []  # Half are adaptive.
    for loss_sums, gram, _ in evaluations:
        members = compute_member_weights(loss_sums[numbers], families, member_count, prior)
        indices, weights = numbers[list(members)], np.array(list(members.values()))
        scores.append(
            [weights @ gram[np.ix_(indices, indices)] @ weights, gram.diagonal()[numbers].min()]
        )
    log_scores = np.log(np.add(scores, 0.02))  # The offset keeps easy tables from dominating.
    return np.average(log_scores.mean(axis=1), weights=[item.weight for item in evaluations])


def select_initial_trials(evaluations, prior):
    """Choose greedily, with the search's proportions of MLPs and of supervised-only trials."""
    selected = []
    for learner, supervised_only in SELECTION_CYCLES * ROLE_CYCLE:
        allowed = [
            trial
            for trial in TRIALS
            if trial not in selected
            and trial.supervised_only == supervised_only
            and learner in (None, trial.params["learner"])
        ]
        scores = [compute_brier_score(evaluations, [*selected, t], prior) for t in allowed]
        selected.append(allowed[np.argmin(scores)])
    return selected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--cache", type=Path, required=True)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    with limit_blas_threads():
        evaluations = [
            evaluate_candidates(
                path, FIRST_DRAW + args.tables[:index].count(path), args.cache
            )._replace(weight=1 / args.tables.count(path))
            for index, path in enumerate(args.tables)
        ]
    prior = min(PRIORS, key=lambda prior: compute_brier_score(evaluations, TRIALS, prior))
    print(prior)
    for trial in select_initial_trials(evaluations, prior):
        print(trial.params)


if __name__ == "__main__":
    main()
