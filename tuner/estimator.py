"""A whole study as a scikit-learn classifier, and a splitter for partly labeled data."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import (
    Tags,
    _safe_indexing,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tuner.api import Model
from tuner.config import ReadOptions
from tuner.io.frames import convert_to_table
from tuner.io.reading import read_values
from tuner.schema.cells import factorize_levels, normalize_value
from tuner.schema.labels import UNLABELED, UNLABELED_MARKERS, LabelEncoder, fit_label_encoder
from tuner.study.dataset import encode_groups
from tuner.study.options import build_config
from tuner.study.tuning import RunCallback, run_in_memory


class PseudoLabelClassifier(ClassifierMixin, BaseEstimator):
    """Tunes pseudo-label training, and predicts with the average of the best trials.

    Mark unlabeled rows in `y` with -1, None or NaN. `X` is an array or a data frame, which may
    hold categories, dates, text and missing cells. Nothing is written to disk.

    The parameters are those of `tuner.run`, where `random_state` is `seed` and `n_jobs` is `jobs`.
    After `fit`, `expected_` is the score to expect on new rows, `verdict_` says whether the
    unlabeled rows helped, `best_params_` are the best trial's, and `model_` is the `Model`.
    """

    def __init__(
        self,
        trials: int = 200,
        *,
        method: str = "default",
        metric: str = "accuracy",
        positive: Any = None,
        rest: Any = None,
        class_prior: dict[Any, float] | None = None,
        unlabeled_marker: Any = None,
        search: dict[str, Any] | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.trials = trials
        self.method = method
        self.metric = metric
        self.positive = positive
        self.rest = rest
        self.class_prior = class_prior
        self.unlabeled_marker = unlabeled_marker
        self.search = search
        self.timeout = timeout
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Rows with equal `groups` stay in one fold of the study's own validation.

        `sample_weight` scales each labeled row's loss. A row of weight 0 is left out.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X, y = self._validate_features(X, reset=True), _convert_labels(y)
        check_consistent_length(X, y, groups)
        if y.dtype.kind == "f":
            check_classification_targets(y[~np.isnan(y)])
        options = self.get_params()
        seed, jobs = options.pop("random_state"), options.pop("n_jobs")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        options |= {
            "seed": int(seed),
            "jobs": None if jobs in (None, -1) else effective_n_jobs(jobs),
            "unlabeled_marker": _resolve_marker(y, self.unlabeled_marker),
        }
        row_arrays = {} if groups is None else {"groups": encode_groups(_convert_to_cells(groups))}
        if sample_weight is not None:
            row_arrays["sample_weights"] = weights = _validate_weights(sample_weight, len(y))
            if len(kept := np.flatnonzero(weights)) < len(y):
                X, y = _safe_indexing(X, kept), y[kept]
                row_arrays = {name: array[kept] for name, array in row_arrays.items()}
        config = build_config({"file": X} | options)
        summary, predictor = run_in_memory(config, RunCallback(), y, **row_arrays)
        self.model_ = Model(predictor)
        self.expected_ = summary["expected"]
        self.verdict_ = summary["verdict"]
        self.best_params_ = summary["best"]["params"]
        self.classes_ = np.sort(self.model_.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._compute_probabilities(X)[:, np.argsort(self.model_.classes)]

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self._compute_probabilities(X)
        indices = self.model_.predictor.ensemble.decide_classes(probabilities)
        return np.array(self.model_.classes)[indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows."""
        check_is_fitted(self)
        predicted = np.searchsorted(self.classes_, self.predict(X))
        marker = (
            "" if self.unlabeled_marker is None else normalize_value(str(self.unlabeled_marker))
        )
        markers = UNLABELED_MARKERS | {"-1", marker}  # A class of the same name has precedence.
        labels = LabelEncoder(tuple(map(str, self.classes_)), markers).encode(_convert_to_cells(y))
        weights = (labels != UNLABELED) * np.asarray(1 if sample_weight is None else sample_weight)
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    def _compute_probabilities(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        encoder, ensemble = self.model_.predictor.encoder, self.model_.predictor.ensemble
        batches = read_values(self._validate_features(X, reset=False), encoder.schema)
        matrix = np.concatenate([encoder.transform(values) for values in batches])
        # In float32, a row's last digits would depend on its index in the batch.
        return ensemble.predict_proba(matrix.astype(np.float64))

    def _validate_features(self, X: Any, *, reset: bool) -> Any:
        # A frame keeps its columns' names and types, which say how each is to be read.
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=hasattr(X, "columns"),
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class LabeledKFold(BaseCrossValidator):
    """Stratified folds that test only on labeled rows. Every training set has the unlabeled rows.

    With `groups`, no row of a tested group is trained on, labeled or not.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self, n_splits: int = 5, *, unlabeled_marker: Any = None, random_state: Any = 0
    ) -> None:
        self.n_splits = n_splits
        self.unlabeled_marker = unlabeled_marker
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        check_consistent_length(X, y, groups)
        options = ReadOptions(unlabeled_marker=_resolve_marker(y, self.unlabeled_marker))
        cells = _convert_to_cells(y)
        labels = fit_label_encoder(cells, "y", options, ()).encode(cells)
        labeled = np.flatnonzero(labels != UNLABELED)
        ids = np.arange(len(labels)) if groups is None else encode_groups(_convert_to_cells(groups))
        splitter_class = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = splitter_class(self.n_splits, shuffle=True, random_state=self.random_state)
        labeled_groups = None if groups is None else ids[labeled]
        for _, test in splitter.split(labeled, labels[labeled], labeled_groups):
            yield np.flatnonzero(~np.isin(ids, ids[labeled[test]])), labeled[test]


def _validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    weights = np.asarray(sample_weight, float)
    weights = np.full(row_count, weights) if weights.ndim == 0 else weights
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected {(row_count,)}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and non-negative, and not all zero.")
    return weights


def _resolve_marker(y: Any, marker: Any) -> Any:
    """Return `marker`, or by default -1, unless it is beside only 1 or other negatives."""
    levels = set(factorize_levels(_convert_to_cells(y)).distinct) - {""}
    negative = {level for level in levels if level.startswith("-")}
    return "-1" if marker is None and negative == {"-1"} and levels != {"-1", "1"} else marker


def _convert_to_cells(values: Any) -> pl.Series:
    return convert_to_table({"y": _convert_labels(values)}).cells["y"]


def _convert_labels(y: Any) -> np.ndarray:
    # Next to pandas' missing values, True and False would become numbers or text.
    if hasattr(y, "hasnans") and y.hasnans and y.dtype.kind in "bO":
        y = y.to_numpy(object, na_value=None)
    # As objects, a list's -1 or NaN keeps its type next to string classes.
    mixed = isinstance(y, list) and len(set(map(type, y))) > 1
    return column_or_1d(np.array(y, object) if mixed else y, warn=True)
