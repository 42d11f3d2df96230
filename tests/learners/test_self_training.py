"""The self-training examples."""

import numpy as np

import tuner
from tests.support.docs import ROOT


def run_example(run_cli, example):
    """Return trial 0's sorted pseudo-label fractions, its test accuracy, and that of trial 1."""
    trials = []
    tuner.run(example=example, trials=2, progress=trials.append)
    added_counts = trials[0].evidence["adopted"].sum(axis=0)
    accuracies = []
    for number in (0, 1):
        run_cli("export-best", "--trial", number, "--out", "model")
        lines = run_cli("predict", "model", ROOT / "data" / "digits_test.csv").stdout.splitlines()
        accuracies.append(np.mean([len(set(line.split(",")[-3:-1])) == 1 for line in lines[1:]]))
    return np.sort(added_counts) / added_counts.sum(), *accuracies


def test_unbalanced_self_training_collapses_onto_two_classes(run_cli):
    fractions, accuracy, supervised_accuracy = run_example(run_cli, "self-training-collapse")
    assert fractions[-2:].sum() > 0.9
    assert accuracy < supervised_accuracy - 0.03


def test_balanced_self_training_beats_supervised_training(run_cli):
    fractions, accuracy, supervised_accuracy = run_example(run_cli, "self-training")
    assert fractions[-2:].sum() < 0.3
    assert accuracy > supervised_accuracy + 0.02
