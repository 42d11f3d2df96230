"""Time one-row prediction and `tuner.run`, and compare a model's four ways to predict.

    python benchmarks/inference.py data/digits.csv
    python benchmarks/inference.py adult.csv --hide-labels 0.98

The table is a CSV file with a header, whose columns are numbers and categories.
"""

import argparse
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl
import torch
from command import run_command

import tuner

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.docs import load_documented_function


def main(table: Path, trials: int, hide_labels: float, directory: Path) -> None:
    run = ("run", table, "--hide-labels", hide_labels, "--trials")
    run_command(directory, *run, 2, "--study", "warm-up")
    call = f"tuner.run({str(table)!r}, {trials=}, {hide_labels=}, study='python')"
    # Python's own exit is no part of the call.
    script = f"import os, tuner; {call}; os._exit(0)"
    api_seconds = run_command(directory, "-c", script, program=[sys.executable]).seconds
    print(f"tuner.run      {api_seconds:.2f} s")
    print(f"tune run       {run_command(directory, *run, trials).seconds:.2f} s")

    run_command(directory, "export-best", "--out", "model", "--format", "onnx", "--format", "torch")
    run_command(directory, "predict", "model", table, "--probabilities", "--out", "predicted.csv")
    path = Path(directory, "model")
    model = tuner.load(path)
    dtypes = {n: pl.Float64 if kind == "number" else pl.String for n, kind in model.columns.items()}
    frame = (
        pl.read_csv(table, schema_overrides=dtypes).select(*dtypes).fill_null(np.nan).fill_null("")
    )
    rows = frame.to_dicts()
    for name, row in (("dict", rows[0]), ("frame", frame.head(1))):
        best = min(timeit.repeat(lambda row=row: model.predict(row), number=100, repeat=5))
        print(f"one row, {name:5} {best * 10:.2f} ms")

    predicted = pl.read_csv(Path(directory, "predicted.csv"), infer_schema_length=None)
    outputs = {
        "ONNX Runtime": load_documented_function("models.md", "onnx_probabilities")(path, rows),
        "plain PyTorch": load_documented_function("models.md", "torch_probabilities")(path, rows),
        "to_torch": model.to_torch()(torch.tensor(model.encode(frame))).detach(),
        "tune predict": predicted[:, -len(model.classes) :],
    }
    for name, output in outputs.items():
        difference = np.abs(np.asarray(output) - model.predict_proba(frame)).max()
        print(f"{name:14} within {difference:.1e} of tuner.load, on {len(rows):,} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--hide-labels", type=float, default=0.0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(args.table.resolve(), args.trials, args.hide_labels, Path(scratch))
