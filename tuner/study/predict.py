"""Adding a model's predictions to a file's rows, in batches."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from tuner.config import ReadOptions
from tuner.export.directory import list_model_files, read_model_directory
from tuner.formatting import format_quoted_list, quote_text
from tuner.io.formats import is_workbook, scan_parquet
from tuner.io.reading import read_parsed_batches
from tuner.io.writing import write_table
from tuner.overwrite import OverwritePolicy
from tuner.schema.cells import make_unique_names
from tuner.schema.parsing import extract_values
from tuner.schema.table import Table

_PROBABILITY_DECIMALS = 6
_MAX_BATCH_VALUES = 4_000_000
_MAX_THREADS = 6


class PredictionJob:
    """Iterating yields the output's batches, and fills in `class_counts` and `notes`."""

    def __init__(
        self, model_directory: Path, source: Path, options: ReadOptions, with_probabilities: bool
    ) -> None:
        self._model_directory, self._source, self._options = model_directory, source, options
        self._predictor = read_model_directory(model_directory)
        self._with_probabilities = with_probabilities
        self.class_counts: Counter[str] = Counter()
        self.notes: dict[str, str] = {}  # By column name; a note of the reader is its own key.

    def write_file(self, path: Path, force: bool) -> None:
        about = self._predictor.about
        inputs = [self._source, *list_model_files(self._model_directory)]
        policy = OverwritePolicy("predict", about["study"], inputs=inputs, force=force)
        # A model knows its training tables by file name only.
        training_names = (about["data"].get("name"), about["data"].get("unlabeled_file"))
        if path.resolve().name in training_names and not policy.is_own_output(path):
            inputs.append(path)
        scan = scan_parquet(self._source) if path.suffix.lower() == ".parquet" else None
        with policy.guard(path):
            write_table(self if scan is None else self._append_to_parquet(scan), path)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        def predict_batch(item: tuple[Table, np.ndarray]) -> tuple[Table, np.ndarray]:
            return item[0], self._predictor.ensemble.predict_proba(item[1])

        thread_count = min(pl.thread_pool_size(), _MAX_THREADS)
        # The matrix products are too small for BLAS threads, which would mostly busy-wait.
        with threadpool_limits(1), ThreadPoolExecutor(thread_count) as executor:
            for item in executor.map(
                predict_batch, self._encode_batches(), buffersize=thread_count
            ):
                yield self._append_predictions(*item)

    def _append_to_parquet(self, scan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """Keep the source's types; the reader turns dates into text and vectors into columns."""
        count = 2 + self._with_probabilities * len(self._predictor.classes)
        added = pl.concat(batch[:, -count:] for batch in self)
        yield _rename_conflicting_columns(scan.collect(), added.columns).hstack(added)

    def _encode_batches(self) -> Iterator[tuple[Table, np.ndarray]]:
        encoder = self._predictor.encoder
        # Text, many levels or many classes make wide rows from a narrow file.
        width = len(encoder.layout.kinds) + 4 * len(self._predictor.classes)
        batch_size = _MAX_BATCH_VALUES // width + 1
        for table, parsed, notes in read_parsed_batches(
            self._source, encoder.schema, self._options
        ):
            self.notes |= {note: note for note in table.notes}
            for start in range(0, len(table), batch_size):
                batch = table.take(rows := slice(start, start + batch_size))
                values = extract_values(encoder.schema.features, parsed.take(rows))
                for name, unseen in encoder.find_unseen_values(values).items():
                    notes[name] = (
                        f"Column {quote_text(name)} has values that were absent or rare in the"
                        f" training table, such as {format_quoted_list(unseen[:3])}. Those rows"
                        " are predicted from their other cells."
                    )
                self.notes |= {name: note for name, note in notes.items() if name not in self.notes}
                yield batch, encoder.transform(values)

    def _append_predictions(self, batch: Table, probabilities: np.ndarray) -> pl.DataFrame:
        predicted = self._predictor.ensemble.decide_classes(probabilities)
        names = [str(name) for name in self._predictor.classes]
        is_empty = pl.repeat(False, len(batch), eager=True)
        if is_workbook(self._source):
            is_empty = batch.cells.select(pl.all_horizontal(pl.all().is_null())).to_series()
        counts = np.bincount(predicted[~is_empty.to_numpy()], minlength=len(names)).tolist()
        self.class_counts.update(dict(zip(names, counts, strict=True)))
        rounded = probabilities.round(_PROBABILITY_DECIMALS)
        added = {
            "prediction": pl.Series(self._predictor.classes).gather(predicted),
            "confidence": pl.Series(rounded[np.arange(len(predicted)), predicted]),
        }
        if self._with_probabilities:
            added |= {
                f"probability_{name}": pl.Series(rounded[:, i]) for i, name in enumerate(names)
            }
        if is_empty.any():
            added = {
                name: column.scatter(is_empty.arg_true(), None) for name, column in added.items()
            }
        return _rename_conflicting_columns(batch.cells, list(added)).with_columns(**added)


def _rename_conflicting_columns(cells: pl.DataFrame, added_names: list[str]) -> pl.DataFrame:
    """Keep the columns of an earlier prediction, as `prediction (2)` and so on."""
    if not set(added_names).intersection(cells.columns):
        return cells
    names = make_unique_names([*added_names, *cells.columns], len(added_names) + cells.width)
    return cells.rename(dict(zip(cells.columns, names[len(added_names) :], strict=True)))
