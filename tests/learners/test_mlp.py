"""The compiled trainer, against PyTorch and against the classic method's description."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.datasets import make_blobs, mask_labels
from tests.support.trials import make_fold
from tuner.learners.mlp.config import MlpConfig
from tuner.learners.mlp.learner import build_mlp_config
from tuner.learners.mlp.loop import load_training_batch, load_unlabeled_batch
from tuner.learners.mlp.network import initialize_network
from tuner.learners.mlp.training import build_training_state, train_network
from tuner.learners.protocol import FitContext, FitInterruptedError
from tuner.learners.registry import resolve_params
from tuner.learners.simd import LANES, allocate_aligned


def prepare_fit(config, fold, engine="numba", supervised_only=False):
    context = FitContext(supervised_only, np.random.default_rng(0), engine, np.zeros(1, np.uint8))
    state = build_training_state(config, fold, context)
    network = initialize_network(config, fold.view.rows.shape[1], fold.class_count, context.rng)
    return state, network, context


def flatten_parameters(network):
    return np.concatenate([array.ravel() for array in network.weights + network.biases])


def make_blobs_fold(separation=4.0, **options):
    rows, true_labels = make_blobs(np.random.default_rng(0), separation=separation)
    return make_fold(rows, mask_labels(true_labels, [6, 6]), **options)


@pytest.mark.parametrize("seed", range(20))
def test_both_engines_reach_the_same_weights(seed):
    rng = np.random.default_rng(seed)
    class_count, width = rng.choice([2, 3, 16, 17, 35]), rng.choice([1, 6, 15, 16, 17, 70])
    labels = np.where(np.arange(200) < 2 * class_count, np.arange(200) % class_count, -1)
    teacher = rng.dirichlet(np.ones(class_count), 200) if seed % 2 else None
    fold = make_fold(rng.normal(size=(200, width)), labels, teacher_probabilities=teacher)
    config = MlpConfig(
        steps=25,
        classic=seed % 4 == 0,
        hidden_layers=seed % 3,
        hidden_width=int(rng.integers(1, 100)),
        batch_size=int(rng.integers(1, 70)),
        threshold=rng.uniform(0, 2 / class_count),
        weight_decay=rng.uniform(0, 0.01),
        smoothing=rng.uniform(0, 0.2),
        band=rng.uniform(0, 2),
    )
    compiled, reference = (
        flatten_parameters(train_network(*prepare_fit(config, fold, engine, seed % 7 == 6)))
        for engine in ("numba", "torch")
    )
    assert np.abs(compiled - flatten_parameters(prepare_fit(config, fold)[1])).max() > 1e-3
    np.testing.assert_allclose(compiled, reference, atol=2e-5)


def test_engines_agree_on_a_processor_without_vector_extensions(tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    command = [
        sys.executable,
        "-m",
        "pytest",
        f"{__file__}::test_both_engines_reach_the_same_weights",
    ]
    process = subprocess.run(command, env=os.environ | generic, capture_output=True)
    assert process.returncode == 0, process.stdout.decode()


def test_classic_alpha_is_discontinuous_at_both_boundaries():
    alphas = build_mlp_config(resolve_params("classic", {})).compute_alphas(80_000)
    steps = [0, 7_999, 8_000, 40_000, 72_000, 72_001, 79_999]
    np.testing.assert_allclose(alphas[steps], [0, 0, 0.1, 0.5, 0.9, 1, 1])


def test_default_alpha_rises_linearly_from_zero_to_its_peak():
    alphas = MlpConfig(alpha_start=0.2, alpha_end=0.6, alpha_peak=2).compute_alphas(100)
    np.testing.assert_allclose(alphas[[19, 20, 30, 60, 99]], [0, 0, 0.5, 2, 2])


def generate_batches(state):
    """Yield each step's labeled rows and, once alpha is positive, its unlabeled rows."""
    inputs = allocate_aligned(len(state.targets), LANES + state.matrix.shape[1])
    for step, alpha in enumerate(state.alphas):
        if alpha > 0:
            load_unlabeled_batch(state, inputs)
        count = load_training_batch(state, step, allocate_aligned(*state.targets.shape), inputs)
        yield state.batch[count - 4 : count].copy(), state.batch[: count - 4].copy()


def test_classic_method_matches_a_plain_pytorch_loop():
    rng, step_count = np.random.default_rng(0), 400
    rows, true_labels = make_blobs(rng, [1 / 3] * 3, row_count=60, width=6, separation=1)
    fold = make_fold(rows, mask_labels(true_labels, [5, 5, 4]), "raw")
    config = build_mlp_config(resolve_params("classic", {"steps": step_count}))
    state, initial, _ = prepare_fit(config, fold)
    layers = [torch.nn.Linear(m, n) for m, n in ((6, 10), (10, 10), (10, 3))]
    for layer, weight in zip(layers, initial.weights, strict=True):
        assert 0.8 < np.abs(weight).max() / np.sqrt(6 / sum(weight.shape)) <= 1
        layer.weight.data, layer.bias.data = torch.tensor(weight.T), torch.zeros(weight.shape[1])
    net = torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1], torch.nn.Tanh(), layers[2])
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    x, y = torch.tensor(rows, dtype=torch.float32), torch.tensor(true_labels)
    batches = list(generate_batches(state))
    for step, (labeled, unlabeled) in enumerate(batches):
        alpha = 0 if step < 40 else 1 if step > 360 else step / step_count
        loss = torch.nn.functional.cross_entropy(net(x[labeled]), y[labeled])
        assert len(unlabeled) == (4 if alpha else 0)
        if alpha:
            logits = net(x[unlabeled])
            loss = loss + alpha * torch.nn.functional.cross_entropy(logits, logits.argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    compiled = train_network(*prepare_fit(config, fold)).to_fitted_model()
    np.testing.assert_allclose(compiled.compute_logits(x.numpy()), net(x).detach(), atol=1e-4)
    # Fourteen labeled rows make three batches without a repeat, and are then reshuffled.
    epochs = np.array([labeled for labeled, _ in batches[:399]]).reshape(-1, 12)
    assert all(len(set(epoch)) == 12 for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == len(epochs)


def test_zero_alpha_equals_supervised_training():
    fold, config = make_blobs_fold(), MlpConfig(steps=50)
    zero_alpha, supervised, default = (
        flatten_parameters(train_network(*arguments))
        for arguments in (
            prepare_fit(replace(config, alpha_peak=0), fold),
            prepare_fit(config, fold, supervised_only=True),
            prepare_fit(config, fold),
        )
    )
    assert (zero_alpha == supervised).all()
    assert (default != supervised).any()


def test_balancing_prevents_collapse_onto_one_class():
    fold, fractions = make_blobs_fold(1, teacher_probabilities=np.tile([0.9, 0.1], (600, 1))), {}
    for balancing in ("prior", "none"):
        state, *rest = prepare_fit(MlpConfig(balancing=balancing, threshold=0.5, band=0.5), fold)
        train_network(state, *rest)
        fractions[balancing] = (
            state.accepted_counts[-5:, 1].sum() / state.accepted_counts[-5:].sum()
        )
    assert fractions["none"] < 0.02
    assert fractions["prior"] > 0.25


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_stop_flag_ends_training_at_the_next_step(engine):
    state, network, context = prepare_fit(MlpConfig(), make_blobs_fold(), engine)
    # The flag aliases the low byte of the sampler's cursor, so the first step sets it.
    context = context._replace(stop_flag=state.labeled_sampler.cursor.view(np.uint8)[:1])
    with pytest.raises(FitInterruptedError):
        train_network(state, network, context)
    assert state.labeled_sampler.cursor[0] > 0
    assert state.loss_sums[:, 2].sum() == 1
