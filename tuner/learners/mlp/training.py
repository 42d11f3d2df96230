"""One fit of the MLP on one fold."""

import numpy as np

from tuner.learners.mlp.batches import AugmentationConfig, BatchSampler
from tuner.learners.mlp.config import MlpConfig
from tuner.learners.mlp.layers import allocate_buffers, extract_network
from tuner.learners.mlp.loop import TrainingState, run_training_loop
from tuner.learners.mlp.network import Network, initialize_network
from tuner.learners.mlp.pseudo_labels import PseudoLabeler
from tuner.learners.protocol import UNLABELED, FitContext, FitInterruptedError, FitResult, FoldData
from tuner.learners.simd import allocate_aligned, pad_columns, round_up_to_lanes

_TRACE_PERIOD_COUNT = 20
_UNIFORM_ROW_COUNT = 512
_NORMAL_COUNT = 8192


def fit_mlp(config: MlpConfig, fold: FoldData, context: FitContext) -> FitResult:
    state = build_training_state(config, fold, context)
    network = initialize_network(config, fold.view.rows.shape[1], fold.class_count, context.rng)
    network = train_network(state, network, context)
    candidate_count = np.count_nonzero(state.alphas) * config.batch_size
    losses = state.loss_sums[:, :2] / np.maximum(state.loss_sums[:, 2:], 1)
    midpoints = (2 * np.arange(len(losses)) + 1) * len(state.alphas) // (2 * len(losses))
    trace = {
        "alpha": state.alphas[midpoints],
        "labeled_loss": losses[:, 0],
        "pseudo_loss": losses[:, 1],
        "accepted": state.accepted_counts,
    }
    acceptance_rate = float(state.accepted_counts.sum() / max(candidate_count, 1))
    return FitResult(network.to_fitted_model(), acceptance_rate, trace)


def train_network(state: TrainingState, network: Network, context: FitContext) -> Network:
    if context.engine == "torch":
        from tuner.learners.mlp.torch_engine import train_with_torch  # An optional dependency.

        network = train_with_torch(state, network, context.stop_flag)
    else:
        layers = allocate_buffers(network, len(state.targets))
        run_training_loop(state, layers, context.stop_flag)
        network = extract_network(layers)
    if context.stop_flag[0]:
        raise FitInterruptedError
    return network


def build_training_state(config: MlpConfig, fold: FoldData, context: FitContext) -> TrainingState:
    view, labels, class_count = fold.view, fold.labels, fold.class_count
    labeled, unlabeled = np.flatnonzero(labels >= 0), np.flatnonzero(labels == UNLABELED)
    supervised_only = context.supervised_only or not len(unlabeled)
    step_count = config.compute_step_count(len(labeled))
    labeled_batch_size = config.batch_size if config.classic else max(1, config.batch_size // 2)
    max_row_count = round_up_to_lanes(labeled_batch_size + config.batch_size)
    matrix = pad_columns(view.rows)
    random_tables = view.cache.get_or_compute(
        "random_tables", lambda: _sample_random_tables(view.feature_groups)
    )
    uses_neighbors = config.hop > 0 and not supervised_only
    class_targets = np.eye(class_count) * (1 - config.smoothing) + config.smoothing / class_count
    return TrainingState(
        matrix=matrix,
        labels=labels,
        row_weights=fold.compute_row_weights(config.is_balanced),
        class_targets=pad_columns(class_targets),
        labeled_sampler=BatchSampler(labeled, np.zeros(1, np.int64), labeled_batch_size),
        unlabeled_sampler=BatchSampler(unlabeled, np.zeros(1, np.int64), config.batch_size),
        neighbors=view.compute_neighbors().indices if uses_neighbors else np.zeros((1, 1), "i4"),
        neighbor_probability=float(config.hop),
        augmentation=AugmentationConfig(
            matrix, *random_tables, float(config.swap), float(config.noise)
        ),
        labeler=_build_pseudo_labeler(config, fold),
        alphas=np.zeros(step_count) if supervised_only else config.compute_alphas(step_count),
        learning_rates=config.compute_learning_rates(step_count),
        momentum=0.0 if config.classic else 0.9,
        weight_decay=float(config.weight_decay),
        rng_state=context.rng.integers(2**63, size=1, dtype=np.uint64),
        batch=np.zeros(max_row_count, np.int64),
        pseudo_labels=np.zeros(max_row_count, np.int64),
        targets=allocate_aligned(max_row_count, round_up_to_lanes(class_count)),
        accepted_counts=np.zeros((_TRACE_PERIOD_COUNT, class_count), np.int64),
        loss_sums=np.zeros((_TRACE_PERIOD_COUNT, 3)),
    )


def _build_pseudo_labeler(config: MlpConfig, fold: FoldData) -> PseudoLabeler:
    (fractions, errors, _), teacher = fold.prior, fold.teacher_probabilities
    return PseudoLabeler(
        teacher_probabilities=pad_columns(fractions[None] if teacher is None else teacher),
        teacher_weight=0.0 if teacher is None else float(config.teacher_weight),
        threshold=float(config.threshold),
        prior=fractions,
        tolerances=config.band * errors if config.is_balanced else np.ones(fold.class_count),
        running_fractions=fractions.copy(),
        log_multipliers=np.zeros(fold.class_count),
        multipliers=pad_columns(np.ones((1, fold.class_count))),
    )


def _sample_random_tables(feature_groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `uniforms` and `normals` of an `AugmentationConfig`."""
    rng, width = np.random.default_rng(0), len(feature_groups)
    _, group_indices = np.unique(feature_groups, return_inverse=True)
    uniforms = 1 - rng.random((_UNIFORM_ROW_COUNT, width), np.float32)
    normals = rng.standard_normal((1, _NORMAL_COUNT + round_up_to_lanes(width)), np.float32)
    return pad_columns(uniforms[:, group_indices]), normals
