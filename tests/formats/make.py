"""Store a small study and model in the current format: python tests/formats/make.py

Run it when a format version is released. A directory that has been released is never regenerated.
"""

import csv
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

import tuner
from tuner.storage.migrations import FORMAT_VERSION


def write_table(path: Path, row_count: int, label_count: int, rng: np.random.Generator) -> None:
    """Write one column of each type."""
    words = ("printer jams paper tray toner", "password reset login locked account")
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["size", "colour", "day", "note", "kind"])
        for row in range(row_count):
            kind = row % 2
            size = round(rng.normal(2 * kind), 2) if row % 7 else ""
            colour = rng.choice(["red", "green", "blue"][kind : kind + 2])
            day = f"2024-{rng.integers(1, 13):02}-{rng.integers(13, 29)}"
            note = " ".join(rng.choice(f"{words[kind]} the my again today".split(), 6))
            writer.writerow(
                [size, colour, day, note, ("hardware", "access")[kind] * (row < label_count)]
            )


def main() -> None:
    directory, rng = Path(__file__).resolve().parent / str(FORMAT_VERSION), np.random.default_rng(0)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    write_table(directory / "new.csv", 10, 0, rng)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        write_table(Path("tickets.csv"), 80, 16, rng)
        result = tuner.run("tickets.csv", trials=4, search={"hidden_width": 4})
        result.export(directory / "model")
        (directory / "studies.db.gz").write_bytes(
            gzip.compress(Path("studies/studies.db").read_bytes())
        )
    probabilities = result.model.predict_proba(directory / "new.csv").round(7).tolist()
    (directory / "probabilities.json").write_text(json.dumps(probabilities) + "\n")


if __name__ == "__main__":
    main()
