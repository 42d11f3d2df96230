"""`tune predict`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from tuner.config import ReadOptions, validate_options
from tuner.errors import TuneError
from tuner.formatting import quote_text
from tuner.io.writing import format_csv_chunks
from tuner.study.predict import PredictionJob

_MAX_NOTES, _MAX_CLASSES = 8, 6
_READ_OPTIONS = ("sheet", "encoding", "date_order", "decimal_mark")


def handle_predict(args: Namespace) -> None:
    if Path(args.model).is_file() and not Path(args.file).is_file():
        raise TuneError(f"{args.model} is a file. The model comes first: tune predict MODEL FILE")
    options = ReadOptions(**validate_options({name: getattr(args, name) for name in _READ_OPTIONS}))
    job = PredictionJob(Path(args.model), Path(args.file), options, args.probabilities)
    output, inline_rows = None if args.out == "-" else args.out, {}
    if output:
        job.write_file(Path(output), args.force)
    elif args.json:
        inline_rows = {"predictions": [row for batch in job for row in batch.to_dicts()]}
    else:
        sys.stdout.writelines(format_csv_chunks(job))
    counts, notes = job.class_counts, list(job.notes.values())
    if args.json:
        summary = {"rows": counts.total(), "out": output, "classes": counts, "notes": notes}
        print(json.dumps(summary | inline_rows, default=str))
        return
    for note in notes[:_MAX_NOTES]:
        print(note, file=sys.stderr)
    if output:
        parts = [f"{count:,} {quote_text(name)}" for name, count in (+counts).most_common()]
        listing = ", ".join(parts[:_MAX_CLASSES]) + ", ..." * (len(parts) > _MAX_CLASSES)
        print(f"Wrote {counts.total():,} predictions to {output}: {listing}")
