"""Logistic regression with an L2 penalty."""

import numpy as np

from tuner.hyperparameters import Params
from tuner.learners.fitted_model import FittedModel, softmax
from tuner.learners.protocol import FitContext, FoldData
from tuner.learners.weighted import TrainingSet, WeightedLearner
from tuner.preprocessing.operations import make_operation

_ITERATION_COUNT = 40


def fit_logistic_regression(
    params: Params, training_set: TrainingSet, fold: FoldData, context: FitContext
) -> FittedModel:
    """Run Nesterov's method, preconditioned with Böhning's bound on the Hessian.

    The penalty is relative to the total variance of the features, so their count does not matter.
    """
    rows, targets, weights = training_set
    rows = np.column_stack([rows, np.ones(len(rows), np.float32)])
    weighted_columns = rows.T * weights
    penalties = np.full(rows.shape[1], params["l2_penalty"] * fold.view.compute_variances().sum())
    penalties[-1] = 0  # The intercept.
    inverse = np.linalg.inv(weighted_columns @ rows / 2 + np.diag(penalties + 1e-3))
    data_step, penalty_step = (
        (inverse @ weighted_columns).astype("f"),
        (inverse * penalties).astype("f"),
    )
    coefficients = lookahead = np.zeros((rows.shape[1], fold.class_count), np.float32)
    for iteration in range(_ITERATION_COUNT):
        if context.stop_flag[0]:
            break
        step = data_step @ (softmax(rows @ lookahead) - targets) + penalty_step @ lookahead
        previous, coefficients = coefficients, lookahead - step
        lookahead = coefficients + iteration / (iteration + 3) * (coefficients - previous)
    return FittedModel((make_operation("dense", coefficients[:-1], coefficients[-1]),))


LOGISTIC_REGRESSION = WeightedLearner(fit_logistic_regression, {"l2_penalty": 0.1})
