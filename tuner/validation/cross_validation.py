"""One trial: the cross-validation of one configuration."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tuner.cache import ThreadSafeCache
from tuner.learners.fitted_model import FittedModel, softmax, stack_models
from tuner.learners.pipeline import fit_with_teacher
from tuner.learners.protocol import FitContext, FitResult
from tuner.learners.registry import get_learner, resolve_params
from tuner.validation.calibration import (
    MODEL_TEMPERATURE,
    compute_brier_scores,
    reweight_probabilities,
)
from tuner.validation.metrics import compute_rank_scores, compute_score
from tuner.validation.penalty import compute_skill, compute_unsupervised_penalty
from tuner.validation.problem import Problem
from tuner.validation.pruning import should_prune
from tuner.validation.task import RANKING_METRICS, TaskConfig
from tuner.validation.trial import DIVERGED, TrialConfig, TrialRecord, TrialResult
from tuner.validation.validation_set import ValidationSet

_DIVERGENCE_LIMIT = 1e6

# Takes a step, counted from 1, and its intermediate loss. Returns whether to prune the trial.
type ReportLoss = Callable[[int, float], bool]


def cross_validate(
    problem: Problem,
    trial: TrialConfig,
    method: str = "default",
    *,
    engine: str = "numba",
    reference_losses: np.ndarray | None = None,
    report_loss: ReportLoss | None = None,
    stop_flag: np.ndarray | None = None,
) -> tuple[TrialResult, FittedModel | None]:
    """Return the result and the stacked, calibrated fold models, or None for a pruned trial.

    The trial is pruned if a fit diverges, if the folds so far are worse than `reference_losses`,
    or if `report_loss` says so before the last fold.
    """
    learner = get_learner(method, trial.params)
    params = resolve_params(method, trial.params)
    rng = np.random.default_rng((problem.seed << 32) + trial.number)
    stop_flag = np.zeros(1, np.uint8) if stop_flag is None else stop_flag
    context = FitContext(trial.supervised_only, rng, engine, stop_flag)
    validation, folds = problem.validation_set, problem.splits[trial.split_index]
    scaler_name = problem.dataset.resolve_scaler_name(params["scaling"], params["column_set"])
    rows = problem.dataset.compute_view(scaler_name).rows
    inputs = rows[validation.rows]
    logits = np.zeros((len(inputs), problem.dataset.class_count), np.float32)
    is_predicted, fits = np.zeros(len(inputs), bool), list[FitResult]()
    scaler, curve = validation.make_scaler(MODEL_TEMPERATURE), list[float]()
    for index, fold in enumerate(folds):
        fold_key = (scaler_name, trial.split_index, index)
        get_cache = partial(_get_teacher_cache, problem, fold_key)
        with np.errstate(all="ignore"):
            fit = fit_with_teacher(
                learner, params, problem.build_fold(*fold_key), get_cache, context
            )
            outputs = fit.model.compute_logits(inputs)
        if _has_diverged(fit.model, outputs):
            return TrialResult(intermediate_losses=curve, pruned_reason=DIVERGED), None
        fits.append(fit)
        # A row that no fold holds out has no weight, and keeps the first fold's logits.
        logits = np.where(fold.is_held_out[:, None], outputs, logits) if index else outputs
        is_predicted |= fold.is_held_out
        if index < len(folds) - 1 and fold.is_held_out.any():
            weights = validation.loss_weights * is_predicted
            calibration = scaler.fit(logits, validation.labels, weights)
            probabilities = calibration.compute_probabilities(logits)
            result = _score_probabilities(validation, probabilities, is_predicted, fits)
            losses, cause = result.validation_losses, None
            curve.append(float(losses.mean()))
            if report_loss and report_loss(len(curve), curve[-1]):
                cause = "stopped by the pruner"
            elif reference_losses is not None and should_prune(
                losses, reference_losses[is_predicted]
            ):
                cause = "far behind the best trials"
            if cause:
                reason = f"{cause} after {index + 1} of {len(folds)} folds"
                result = replace(result, arrays=result.trace, intermediate_losses=curve)
                return replace(result, pruned_reason=reason), None
    # Each fold's model is calibrated on the other folds' rows, so that no label scores itself.
    losses, models = scaler.compute_losses(logits, validation.labels), []
    probabilities = softmax(logits).copy()
    for (is_held_out, _, prior), fit in zip(folds, fits, strict=True):
        weights = validation.loss_weights * ~is_held_out
        calibration = scaler._replace(prior=prior.fractions).select_calibration(losses, weights)
        probabilities[is_held_out] = calibration.compute_probabilities(logits[is_held_out])
        models.append(fit.model.rescale_logits(*calibration))
    result = _score_probabilities(validation, probabilities, np.ones(len(inputs), bool), fits)
    probes, mean_loss = rows[problem.probe_rows], result.validation_losses.mean()
    predicted = np.array([model.compute_logits(probes).argmax(axis=1) for model in models])
    penalty, waiver = compute_unsupervised_penalty(predicted, validation)
    loss = mean_loss + (penalty - waiver * compute_skill(mean_loss, validation)) / len(inputs)
    curve.append(float(mean_loss))
    if report_loss:
        report_loss(len(curve), curve[-1])
    result = replace(result, loss=float(loss), max_penalty_waiver=waiver, intermediate_losses=curve)
    return result, stack_models(models)


def _get_teacher_cache(problem: Problem, fold_key: tuple, focus: str) -> ThreadSafeCache:
    return problem.teacher_cache.get_or_compute((fold_key, focus), ThreadSafeCache)


def _has_diverged(model: FittedModel, outputs: np.ndarray) -> bool:
    """Huge weights may be inactive on the validation rows and still overflow on others."""
    weights = (arrays[0] for kind, arrays in model.operations if kind == "dense")
    return not all(np.abs(array).max() < _DIVERGENCE_LIMIT for array in (outputs, *weights))


def _score_probabilities(
    validation: ValidationSet,
    probabilities: np.ndarray,
    mask: np.ndarray,
    fits: Sequence[FitResult],
) -> TrialResult:
    """Score the rows in `mask`. The result's `loss` is left unset."""
    probabilities, labels, task = probabilities[mask], validation.labels[mask], validation.task
    loss_weights, score_weights = validation.loss_weights[mask], validation.score_weights[mask]
    weighted = reweight_probabilities(probabilities, validation.decision_weights)
    losses = (compute_brier_scores(weighted, labels) * loss_weights).astype(np.float32)
    if task.metric in RANKING_METRICS:
        # The Brier score is insensitive to the order among rows with low probabilities.
        is_positive, scores = labels == task.positive, probabilities[:, task.positive]
        rank_scores = compute_rank_scores(task.metric, is_positive, scores, loss_weights)
        losses += 2 * loss_weights * is_positive * (1 - rank_scores)
    scored = (labels, probabilities, weighted.argmax(axis=1), score_weights)
    return TrialResult(
        score=compute_score(task, *scored),
        accuracy=compute_score(TaskConfig(), *scored),
        acceptance_rate=float(np.mean([fit.acceptance_rate for fit in fits])),
        arrays={"held_out": probabilities, "losses": losses, **_merge_traces(fits)},
    )


def _merge_traces(fits: Sequence[FitResult]) -> dict[str, np.ndarray]:
    """Average the folds' curves. `ending` keeps each fold's last pseudo-label counts apart."""
    traces = [fit.trace for fit in fits]
    merged = {name: np.mean([trace[name] for trace in traces], axis=0) for name in traces[0]}
    if "accepted" in merged:
        merged["ending"] = np.array([t.get("adopted", t["accepted"][-5:]).sum(0) for t in traces])
    return {name: np.asarray(values, np.float32) for name, values in merged.items()}


def revalidate_stale_trials(
    problem: Problem, trials: Sequence[TrialRecord], method: str
) -> list[TrialRecord]:
    """Cross-validate again the completed `trials` that were scored on another validation set.

    Which rows are imputed to the `rest` class depends on the version that ran the trials.
    """
    row_count = len(problem.validation_set.rows)
    return [
        replace(trial, **vars(cross_validate(problem, trial, method)[0]))
        if trial.pruned_reason is None and len(trial.validation_losses) != row_count
        else trial
        for trial in trials
    ]
