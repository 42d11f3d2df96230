"""Reading a table with tune, compared with Polars given the file's dialect.

python benchmarks/reading.py [KIND ...] [--cells 500000 5000000 50000000] [--keep DIRECTORY]
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tuner.study.inputs import read_dataset

LABELED = 500


def add_labels(cells, rng):
    classes = pl.Series(["cat", "dog", "fox"]).gather(rng.integers(3, size=len(cells)))
    return cells.with_columns(label=pl.when(pl.int_range(len(cells)) < LABELED).then(classes))


def make_numbers(cells, rng, width=50):
    values = rng.normal(size=(cells // width, width)).round(4)
    return pl.DataFrame(values, [f"x{i}" for i in range(width)])


def make_numbers_with_nulls(cells, rng):
    table = make_numbers(cells, rng)
    return table.select(pl.when(pl.Series(rng.random(len(c)) > 0.05)).then(c) for c in table)


def make_pixels(cells, rng):
    values = rng.integers(256, size=(cells // 784, 784))
    return pl.DataFrame(values * (rng.random(values.shape) < 0.2), [f"p{i}" for i in range(784)])


def make_mixed(cells, rng):
    count = cells // 10

    def sample_words(words):
        return pl.Series(words).gather(rng.integers(len(words), size=count))

    words = [f"{stem}{end}" for stem in ("pay", "card", "fail", "open") for end in "aeiou,"]
    seconds = pl.Series(rng.integers(1.6e9, 1.7e9, count))
    return make_numbers(4 * count, rng, 4).with_columns(
        id=np.arange(count),
        age=rng.integers(18, 90, count),
        town=sample_words([f"Town{i}" for i in range(2000)]),
        plan=sample_words(["free", "plus", "team"]),
        seen=pl.from_epoch(seconds).dt.strftime("%Y-%m-%d %H:%M:%S"),
        message=pl.concat_str([pl.lit(sample_words(words)) for _ in range(6)], separator=" "),
    )


class FileFormat(NamedTuple):
    make: Callable
    write: Callable = pl.DataFrame.write_csv
    read: Callable = pl.read_csv
    max_cells: float = np.inf


def make_csv_format(make, read=(), **dialect):
    read_options = {key: dialect[key] for key in dialect.keys() & {"separator", "decimal_comma"}}
    write = partial(pl.DataFrame.write_csv, **dialect)
    return FileFormat(make, write, partial(pl.read_csv, **read_options, **dict(read)))


def write_gzip(table, path):
    path.write_bytes(gzip.compress(table.write_csv().encode(), 1))


def write_excel(table, path):
    table.to_pandas().to_excel(path, index=False, engine="openpyxl")


FILE_FORMATS = {
    "numbers": FileFormat(make_numbers),
    "crlf": make_csv_format(make_numbers, line_terminator="\r\n"),
    "decimal-comma": make_csv_format(make_numbers, separator=";", decimal_comma=True),
    "quoted": make_csv_format(make_numbers, quote_style="always"),
    "gaps": make_csv_format(make_numbers_with_nulls, {"null_values": "NA"}, null_value="NA"),
    "pixels": FileFormat(make_pixels),
    "mixed": make_csv_format(make_mixed, {"try_parse_dates": True}),
    "gzip": FileFormat(make_numbers, write_gzip),
    "parquet": FileFormat(make_numbers, pl.DataFrame.write_parquet, pl.read_parquet),
    "excel": FileFormat(make_numbers, write_excel, pl.read_excel, 5_000_000),
}


def time_reading(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def compare_readers(file_format, path):
    """Return each reader's median seconds. Runs are interleaved, so that load affects both."""
    timings = []
    while len(timings) < 5 or np.sum(timings) < 6:
        timings.append([time_reading(read, path) for read in (read_dataset, file_format.read)])
    return np.median(timings, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=FILE_FORMATS, help=", ".join(FILE_FORMATS))
    parser.add_argument("--cells", nargs="+", type=int, default=[500_000, 5_000_000, 50_000_000])
    parser.add_argument("--keep", type=Path, help="a directory to keep the files in between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.kinds:
            file_format, previous_seconds = FILE_FORMATS[name], None
            for cells in (count for count in args.cells if count <= file_format.max_cells):
                path = (args.keep or Path(scratch)) / f"{name}-{cells}"
                if not path.exists():
                    rng = np.random.default_rng(0)
                    file_format.write(add_labels(file_format.make(cells, rng), rng), path)
                ours, theirs = compare_readers(file_format, path)
                growth = (
                    f"; {ours / previous_seconds:.1f} times the last" if previous_seconds else ""
                )
                print(
                    f"{name:14}{cells:>11,} cells: {ours:.3f} s, library {theirs:.3f} s,"
                    f" ratio {ours / theirs:.2f}{growth}",
                    flush=True,
                )
                previous_seconds = ours


if __name__ == "__main__":
    main()
