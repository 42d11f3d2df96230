"""Transductive models whose predictions shape the pseudo-labels. They are never exported."""

import numpy as np

from tuner.cache import ThreadSafeCache
from tuner.learners.fitted_model import softmax
from tuner.learners.gaussians import compute_gaussian_log_densities
from tuner.learners.graph import Graph, build_graph, compute_poisson_scores, propagate_labels
from tuner.learners.prior import align_with_prior, normalize_rows
from tuner.learners.protocol import FoldData
from tuner.learners.trees import predict_with_extra_trees


class Teachers:
    """The teachers of one fold. Their predictions are memoized in `cache`."""

    def __init__(self, fold: FoldData, cache: ThreadSafeCache) -> None:
        self._view, self._labels, self._prior = fold.view, fold.labels, fold.prior
        self._rows, self._class_count, self._cache = fold.view.rows, fold.class_count, cache
        self._labeled = np.flatnonzero(fold.labels >= 0)
        self._one_hot = np.eye(fold.class_count, dtype=np.float32)[fold.labels[self._labeled]]

    def predict_proba(self, teacher: str) -> np.ndarray:
        """Return probabilities for every row."""
        predict = {
            "trees": self._predict_with_trees,
            "linear": self._predict_with_logistic_regression,
            "trees_and_linear": self._predict_with_trees_and_linear,
            "poisson": self._predict_with_poisson_learning,
            "graph": self._predict_with_graph,
            "blend": self._predict_with_blend,
            "gaussians": self._predict_with_gaussians,
        }[teacher]
        return self._cache.get_or_compute(teacher, lambda: normalize_rows(predict()))

    def compute_soft_labels(self, teacher: str) -> np.ndarray:
        """Return the teacher's probabilities, aligned with the prior and the known labels."""
        return self._clamp_labels(self._align_with_prior(self.predict_proba(teacher)))

    def _predict_with_trees(self) -> np.ndarray:
        votes = predict_with_extra_trees(self._rows.T.copy(), self._labels, self._class_count)
        return (votes * self._prior.class_weights) ** 2

    def _predict_with_logistic_regression(self) -> np.ndarray:
        """Fit by gradient descent with momentum. The intercept's feature is the constant 2."""
        rows = np.column_stack([self._rows[self._labeled], np.full(len(self._labeled), 2, "f")])
        row_weights = (self._one_hot @ self._prior.class_weights).astype(np.float32)[:, None]
        is_tall = len(rows) > rows.shape[1]
        gram = rows.T @ (rows * row_weights) if is_tall else rows @ rows.T * row_weights.max()
        step_size = np.float32(1 / (np.linalg.eigvalsh(gram)[-1] / 2 + 1))
        weights = velocity = np.zeros((rows.shape[1], self._class_count), np.float32)
        for _ in range(40):
            residuals = row_weights * (softmax(rows @ weights) - self._one_hot)
            velocity = 0.85 * velocity - step_size * (rows.T @ residuals + weights)
            weights = weights + velocity
        return softmax(self._rows @ weights[:-1] + 2 * weights[-1])

    def _predict_with_trees_and_linear(self) -> np.ndarray:
        return np.sqrt(self.predict_proba("trees") + 1e-4) * self.predict_proba("linear")

    def _predict_with_poisson_learning(self) -> np.ndarray:
        one_hot = self._clamp_labels(np.zeros((len(self._rows), self._class_count), np.float32))
        scores = compute_poisson_scores(self._build_graph(), one_hot) * self._prior.fractions
        scores = np.asfortranarray(scores)
        scores -= scores.mean(axis=1, keepdims=True)
        norms = np.abs(scores).max(axis=1, keepdims=True)
        return self._align_with_prior(softmax(6 * scores / (norms + np.median(norms) + 1e-20)))

    def _predict_with_graph(self) -> np.ndarray:
        """Alternate propagation and sharpening, which moves boundaries to low-density regions."""
        probabilities = self.predict_proba("poisson")
        for _ in range(5):
            probabilities = self._align_with_prior(self._propagate_and_sharpen(probabilities))
        return probabilities

    def _predict_with_blend(self) -> np.ndarray:
        product = self.predict_proba("trees_and_linear") * (self.predict_proba("poisson") + 0.01)
        return self._propagate_and_sharpen(self._align_with_prior(np.sqrt(product)))

    def _predict_with_gaussians(self) -> np.ndarray:
        """Run three EM iterations for one Gaussian per class, starting from the blend."""
        probabilities = self.predict_proba("blend")
        for _ in range(3):
            soft_labels = self._clamp_labels(self._align_with_prior(probabilities))
            log_densities = compute_gaussian_log_densities(self._rows, soft_labels)
            probabilities = softmax(log_densities) * self._prior.fractions
        return probabilities

    def _build_graph(self) -> Graph:
        view = self._view
        return view.cache.get_or_compute("graph", lambda: build_graph(view.compute_neighbors()))

    def _propagate_and_sharpen(self, probabilities: np.ndarray) -> np.ndarray:
        return propagate_labels(self._build_graph(), probabilities, self._labels, 5) ** 2

    def _clamp_labels(self, probabilities: np.ndarray) -> np.ndarray:
        probabilities[self._labeled] = self._one_hot
        return probabilities

    def _align_with_prior(self, probabilities: np.ndarray) -> np.ndarray:
        return align_with_prior(probabilities, self._prior)
