"""The studies that a user could write instead: Optuna with eager PyTorch, and with JAX.

python benchmarks/peers.py torch|jax TRIALS

Each trial is 4 folds of 800 pseudo-label steps on the digits example. A worker runs on each core.
"""

import csv
import functools
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

FOLDS, STEPS = 4, 800
WIDTHS, BATCHES = (32, 64, 96), (32, 64)


def load_digits():
    with (Path(__file__).parents[1] / "data" / "digits.csv").open() as file:
        _, *noise_rows = csv.reader(file)
    rows = np.array([line[:-1] for line in noise_rows], np.float32)
    return rows, np.array([int(line[-1] or -1) for line in noise_rows])


def fit_with_torch(x, y, unlabeled_rows, width, batch, rate, alphas, threshold):
    import torch
    from torch import nn

    torch.set_num_threads(1)
    x, y, unlabeled_rows = map(torch.from_numpy, (x, y, unlabeled_rows))
    hidden = [nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    net = nn.Sequential(*hidden, nn.Linear(width, 10))
    optimizer = torch.optim.SGD(net.parameters(), rate, momentum=0.9)
    for alpha in alphas:
        labeled, unlabeled = (
            torch.randint(len(x), (batch // 2,)),
            torch.randint(len(unlabeled_rows), (batch,)),
        )
        with torch.no_grad():
            confidences, pseudo_labels = net(unlabeled_rows[unlabeled]).softmax(1).max(1)
        rows = torch.cat([x[labeled], unlabeled_rows[unlabeled]])
        logits = net(rows + 0.2 * torch.randn_like(rows))
        losses = nn.functional.cross_entropy(
            logits, torch.cat([y[labeled], pseudo_labels]), reduction="none"
        )
        pseudo = (losses[batch // 2 :] * (confidences > threshold)).mean()
        optimizer.zero_grad()
        (losses[: batch // 2].mean() + float(alpha) * pseudo).backward()
        optimizer.step()
    return lambda rows: net(torch.from_numpy(rows)).argmax(1).numpy()


@functools.cache
def compile_jax_trainer(width, batch, classes=10, noise=0.2):
    """Compiled once for each width and batch size. Only the first `count` labeled rows count."""
    import jax
    import jax.numpy as jnp

    def compute_logits(layers, rows):
        for weight, bias in layers[:-1]:
            rows = jax.nn.relu(rows @ weight + bias)
        return rows @ layers[-1][0] + layers[-1][1]

    def compute_loss(layers, rows, labels, weights):
        logs = jax.nn.log_softmax(compute_logits(layers, rows))
        return -(weights[:, None] * jax.nn.one_hot(labels, classes) * logs).sum()

    @jax.jit
    def train_network(x, y, count, unlabeled_rows, rate, alphas, threshold):
        keys, sizes = jax.random.split(jax.random.key(0), 7), (x.shape[1], width, width, classes)
        layers = [
            (jax.random.normal(key, (m, n)) / np.sqrt(m), jnp.zeros(n))
            for key, m, n in zip(keys[:3], sizes[:-1], sizes[1:], strict=True)
        ]
        half = batch // 2
        # Drawing noise in every step would cost more than the step, so it comes from a table.
        normals = noise * jax.random.normal(keys[3], (1024, x.shape[1]))
        draws = [
            jax.random.randint(key, (len(alphas), size), 0, limit)
            for key, size, limit in zip(
                keys[4:],
                (half, batch, half + batch),
                (count, len(unlabeled_rows), 1024),
                strict=True,
            )
        ]

        def take_step(state, inputs):
            (layers, velocities), (alpha, labeled, unlabeled, noise_rows) = state, inputs
            probabilities = jax.nn.softmax(compute_logits(layers, unlabeled_rows[unlabeled]))
            rows = jnp.concatenate([x[labeled], unlabeled_rows[unlabeled]]) + normals[noise_rows]
            labels = jnp.concatenate([y[labeled], probabilities.argmax(1)])
            accepted = alpha * (probabilities.max(1) > threshold) / batch
            weights = jnp.concatenate([jnp.full(half, 1 / half), accepted])
            gradients = jax.grad(compute_loss)(layers, rows, labels, weights)
            velocities = jax.tree.map(
                lambda velocity, gradient: 0.9 * velocity + gradient, velocities, gradients
            )
            return (
                jax.tree.map(lambda w, velocity: w - rate * velocity, layers, velocities),
                velocities,
            ), None

        start = (layers, jax.tree.map(jnp.zeros_like, layers))
        return jax.lax.scan(take_step, start, (alphas, *draws))[0][0]

    return train_network


def fit_with_jax(x, y, unlabeled_rows, width, batch, rate, alphas, threshold):
    # Folds differ in size; padding them keeps the compiled shapes to six.
    full_x, full_y = np.resize(x, (64, x.shape[1])), np.resize(y, 64)
    trained = compile_jax_trainer(width, batch)(
        full_x, full_y, len(x), unlabeled_rows, rate, alphas, threshold
    )
    layers = [(np.asarray(weight), np.asarray(bias)) for weight, bias in trained]

    def predict_classes(rows):
        for weight, bias in layers[:-1]:
            rows = np.maximum(rows @ weight + bias, 0)
        return (rows @ layers[-1][0] + layers[-1][1]).argmax(1)

    return predict_classes


def run_worker(core, name, url, trials):
    import optuna

    os.sched_setaffinity(0, {core})
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fit, (rows, labels) = {"torch": fit_with_torch, "jax": fit_with_jax}[name], load_digits()
    labeled = np.flatnonzero(labels >= 0)
    labeled = labeled[np.argsort(labels[labeled])]

    def compute_objective(trial):
        start = trial.suggest_float("alpha_start", 0, 0.25)
        end = trial.suggest_float("alpha_end", 0.3, 0.9)
        ramp = np.clip((np.arange(STEPS) / STEPS - start) / (end - start), 0, 1)
        params = (
            trial.suggest_categorical("hidden_width", WIDTHS),
            trial.suggest_categorical("batch_size", BATCHES),
            trial.suggest_float("learning_rate", 0.03, 0.12, log=True),
            (trial.suggest_float("alpha_peak", 0.5, 2.5) * ramp).astype(np.float32),
            trial.suggest_float("threshold", 0.3, 0.9),
        )
        correct_count = 0
        for fold in range(FOLDS):
            validation = labeled[fold::FOLDS]
            training = np.setdiff1d(labeled, validation)
            correct_count += (
                fit(rows[training], labels[training], rows, *params)(rows[validation])
                == labels[validation]
            ).sum()
        return 1 - correct_count / len(labeled)

    optuna.load_study(study_name="digits", storage=url).optimize(compute_objective, trials)


def main() -> None:
    import optuna

    name, trials, cores = sys.argv[1], int(sys.argv[2]), os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as directory:
        url = f"sqlite:///{directory}/studies.db"
        study = optuna.create_study(study_name="digits", storage=url)
        with multiprocessing.get_context("spawn").Pool(len(cores)) as workers:
            workers.starmap(
                run_worker, [(core, name, url, trials // len(cores)) for core in cores], 1
            )
        print(f"{len(study.trials)} trials, best held-out error {study.best_value:.3f}")


if __name__ == "__main__":
    main()
