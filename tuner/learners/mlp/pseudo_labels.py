"""Pseudo-label assignment with a confidence threshold and distribution alignment."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_internal_function
from tuner.learners.simd import (
    LANES,
    find_equal_lane,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
)


class PseudoLabeler(NamedTuple):
    """`running_fractions` is a moving average of the predicted classes' frequencies.

    A class outside `prior` +/- `tolerances` is steered back by its entry in `multipliers`.
    """

    teacher_probabilities: np.ndarray
    teacher_weight: float
    threshold: float
    prior: np.ndarray
    tolerances: np.ndarray
    running_fractions: np.ndarray
    log_multipliers: np.ndarray
    multipliers: np.ndarray


@compile_internal_function
def assign_pseudo_labels(
    labeler: PseudoLabeler,
    probabilities: np.ndarray,
    rows: np.ndarray,
    row_count: int,
    labels: np.ndarray,
) -> None:
    """Set `labels[:row_count]` to a class, or to -1 below the threshold."""
    width, class_count = probabilities.shape[1], len(labeler.prior)
    fractions, logs = labeler.running_fractions, labeler.log_multipliers
    model_weight, teacher_weight = splat(1 - labeler.teacher_weight), splat(labeler.teacher_weight)
    for k in range(class_count):
        fractions[k] *= 0.95
    for slot in range(row_count):
        sums, maxima = splat(0), splat(0)
        for column in range(0, width, LANES):
            mixture = model_weight * load(probabilities, slot, column)
            if labeler.teacher_weight > 0:
                teacher = load(labeler.teacher_probabilities, rows[slot], column)
                mixture = mixture + teacher_weight * teacher
            mixture = mixture * load(labeler.multipliers, 0, column)
            store(probabilities, slot, column, mixture)
            sums, maxima = sums + mixture, maximum(maxima, mixture)
        top, predicted = reduce_max(maxima), 0
        for column in range(width - LANES, -1, -LANES):
            lane = find_equal_lane(load(probabilities, slot, column), splat(top))
            if lane < LANES and column + lane < class_count:
                predicted = column + lane
        fractions[predicted] += 0.05 / row_count
        labels[slot] = predicted if top >= labeler.threshold * reduce_sum(sums) else -1
    for k in range(class_count):
        deficit = labeler.prior[k] - fractions[k]
        excess = deficit - min(max(deficit, -labeler.tolerances[k]), labeler.tolerances[k])
        if excess != 0 or logs[k] != 0:
            logs[k] = min(max(0.99 * logs[k] + 0.1 * excess / labeler.prior[k], -5.0), 5.0)
            labeler.multipliers[0, k] = np.exp(np.float32(logs[k]))
