"""Shortcuts for running and faking trials."""

from datetime import datetime

import numpy as np

from tests.support.datasets import make_dataset
from tuner.learners.prior import ClassPrior, compute_label_fractions
from tuner.learners.protocol import FoldData
from tuner.validation.cross_validation import cross_validate
from tuner.validation.problem import build_problem
from tuner.validation.task import TaskConfig
from tuner.validation.trial import TrialConfig, TrialRecord

QUICK_RUN = {"trials": 16, "search": {"steps": 200}}


def make_problem(rows, labels, task=None, **options):
    return build_problem(make_dataset(rows, labels, **options), task or TaskConfig(), seed=0)


def make_fold(rows, labels, scaling="standard", teacher_probabilities=None):
    dataset = make_dataset(rows, labels)
    fractions = compute_label_fractions(labels, dataset.class_count)
    errors = np.sqrt(fractions * (1 - fractions) / (4 * len(dataset.labeled_indices)))
    prior = ClassPrior(fractions, errors, np.ones(len(fractions)))
    return FoldData(dataset.compute_view(scaling), labels, prior, teacher_probabilities)


def run_trial(problem, number=0, reference_losses=None, **params):
    trial = TrialConfig(number=number, params=params)
    return cross_validate(problem, trial, reference_losses=reference_losses)


def make_record(number, params=None, **fields):
    time = datetime(2024, 1, 1)
    return TrialRecord(number=number, params=params or {}, start_time=time, end_time=time, **fields)
