"""Self-training on the digits example, as the textbook has it and tuned.

    python benchmarks/self_training.py [--seeds 3]

The tuned model may mix in labeled-only trials. It is compared with the same search with no
rounds and no weight on pseudo-labels.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import tuner
from tuner.export.manifest import deserialize_model
from tuner.io.reading import read_values
from tuner.storage.database import Database
from tuner.storage.studies import load_study
from tuner.study.options import read_study_files
from tuner.study.results import load_model_bytes


def print_collapse() -> None:
    """Trial 0 self-trains, and trial 1 is its labeled-only control."""
    path = read_study_files({"example": "self-training-collapse"})["test"]
    test = pl.read_csv(path, infer_schema_length=None)
    with tempfile.TemporaryDirectory() as directory:
        tuner.run(example="self-training-collapse", storage=Path(directory, "s.db"), trials=2)
        with Database(Path(directory, "s.db")) as database:
            round_ = load_study(database).get_round()
            print("adopted, rounds by classes, mean of the folds:")
            print(round_.load_trials()[0].trace["adopted"].round().astype(int))
            for trial, name in enumerate(("textbook", "its control")):
                model = deserialize_model(load_model_bytes(round_, trial))
                (values,) = read_values(test, model.encoder.schema)
                predicted = model.predict(values).astype(int)
                print(f"{name}: {np.mean(predicted == test['label'].to_numpy()):.3f}")


def print_tuned_scores(seeds: int) -> None:
    options = read_study_files({"example": "self-training"}) | {"storage": ":memory:"}
    for name, change in (
        ("tuned", {}),
        ("tuned, labeled rows only", {"rounds": 0, "alpha_peak": 0}),
    ):
        run_options = options | {"search": options["search"] | change}
        scores = [
            tuner.run(**run_options, seed=seed).summary["test"]["value"] for seed in range(seeds)
        ]
        print(f"{name}: {np.mean(scores):.3f}", np.round(scores, 3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    print_collapse()
    print_tuned_scores(seeds)
