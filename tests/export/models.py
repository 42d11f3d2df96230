"""Models with random weights."""

from itertools import pairwise

import numpy as np

from tuner.export.directory import write_model_directory
from tuner.export.manifest import StoredModel
from tuner.io.reading import read_values
from tuner.learners.fitted_model import FittedModel, stack_models
from tuner.model.ensemble import Ensemble, EnsembleMember
from tuner.model.predictor import Predictor
from tuner.overwrite import OverwritePolicy
from tuner.preprocessing.encoders import TableEncoder
from tuner.preprocessing.operations import make_operation
from tuner.study.inputs import read_dataset

CLASSES = ["<b>cat</b>", "dog", "emu"]
ABOUT = {
    "study": "pets",
    "round": 2,
    "trials": 40,
    "method": "default",
    "data": {"name": "pets.csv", "rows": 1200, "labeled": 60, "label": "label"},
    "expected": {"metric": "accuracy", "value": 0.9, "low": 0.8, "high": 0.95},
    "verdict": "helped",
    "gain": 0.05,
    "unfair": False,
    "bias_probability": 0.1,
    "stated_prior": False,
    "baselines": {"majority": 0.4, "logistic": 0.8, "forest": 0.7},
    "without_near_duplicates": None,
    "shares": {"cat": 0.5, "dog": 0.5},
    "unvalidated": [],
    "settings": {"3": {"learning_rate": 0.0625}},
    "controls": [],
}


def make_mixed_rows(seed: int = 0) -> list[dict]:
    rng = np.random.default_rng(seed)
    return [
        {
            "color": str(rng.choice(["Red", "Green", "Blue", ""])),
            "weight": rng.normal() if rng.random() > 0.1 else np.nan,
            "town": f"t{rng.integers(22)}",
            "serial": 1.7e9 + 3 * rng.normal(),
        }
        for _ in range(120)
    ]


def make_random_model(rows, seed: int = 0) -> Predictor:
    rng = np.random.default_rng(seed)
    dataset = read_dataset(rows, y=np.arange(len(rows)) % 3)
    encoder = TableEncoder.fit(dataset.schema, dataset.get_values())
    return Predictor(encoder, make_random_ensemble(len(encoder.layout.kinds), rng), CLASSES, ABOUT)


def make_random_ensemble(width: int, rng: np.random.Generator) -> Ensemble:
    def make_network(sizes: list[int], activation: str) -> FittedModel:
        operations = []
        for shape in pairwise(sizes):
            dense = make_operation("dense", rng.normal(size=shape) / 2, rng.normal(size=shape[1]))
            operations += [make_operation(activation), dense]
        return FittedModel(tuple(operations[1:]))

    def make_trees(*operations) -> FittedModel:
        splits = np.stack([rng.integers(5, size=(6, 3)), rng.normal(size=(6, 3))], axis=-1)
        return FittedModel(
            (*operations, make_operation("trees", splits, rng.normal(size=(6, 8, 3))))
        )

    affine = make_operation("affine", rng.normal(size=width), rng.normal(size=width))
    nonlinear = (
        make_operation("asinh"),
        make_operation("clip", -np.ones(width), np.ones(width)),
        make_operation("project", rng.normal(size=(5, width)).T),
    )
    members = tuple(
        EnsembleMember(
            number, scaling, weight, stack_models([make_network(*n) for _ in range(folds)])
        )
        for number, scaling, weight, folds, *n in [
            (3, "all", 0.3, 4, [5, 8, 8, 3], "relu"),
            (11, "one", 0.3, 2, [width, 6, 3], "tanh"),
            (4, "one", 0.2, 1, [width, 3], "relu"),
        ]
    )
    projected = [
        make_trees(make_operation("project", rng.normal(size=(width, 5)))) for _ in range(2)
    ]
    members += (
        EnsembleMember(5, "all", 0.1, stack_models([make_trees() for _ in range(3)])),
        EnsembleMember(6, "one", 0.1, stack_models(projected)),
    )
    scalers = {"all": (affine, *nonlinear), "one": (affine,)}
    return Ensemble(scalers, members, 0.7, np.array([0.2, 0, -0.3]), np.array([1, 0.2, 3]))


def read_rows(model: Predictor, rows):
    (values,) = read_values(rows, model.encoder.schema)
    return values


def save_model(model: Predictor, directory, formats=()) -> None:
    policy = OverwritePolicy("export-best", model.about["study"])
    write_model_directory(StoredModel.from_predictor(model), directory, formats, policy)
