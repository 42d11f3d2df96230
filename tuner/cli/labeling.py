"""`tune suggest`, `tune label` and `tune simulate`."""

import json
from argparse import Namespace
from collections import Counter
from pathlib import Path

from tuner.cli.parser import get_given_options
from tuner.cli.progress import ProgressDisplay, Stage
from tuner.cli.terminal import format_study_flags
from tuner.errors import TuneError
from tuner.formatting import format_count, format_quoted_list, quote_argument, quote_text
from tuner.report.summary import format_simulation
from tuner.study.annotation.import_labels import OUTCOMES, import_labels
from tuner.study.annotation.suggest import suggest_rows


def handle_suggest(args: Namespace) -> None:
    options = get_given_options(args)
    suggestion = suggest_rows(options, args.n, args.strategy, Path(args.out), args.force)
    if args.json:
        print(json.dumps(suggestion | {"out": args.out}))
        return
    counts = Counter(suggestion["reasons"]).most_common()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts)
    print(f"Wrote {format_count(len(suggestion['rows']), 'row')} to {args.out}: {reasons}.")
    for note in suggestion["notes"]:
        print(note)
    column, classes = quote_text(suggestion["label"]), "each row's class"
    if suggestion["classes"]:
        classes = f"{format_quoted_list(suggestion['classes'], 12)} or a new class"
    print(f"Fill in column {column} with {classes}; ? skips a row permanently.")
    print(f"\nNext:\n  tune label {quote_argument(args.out)}{format_study_flags(args)}")


def handle_label(args: Namespace) -> None:
    sheet, output = (Path(path) if path else None for path in (args.sheet_path, args.out))
    if not sheet and not output:
        raise TuneError("give the filled-in SHEET, or --out FILE for the table with its labels.")
    summary = import_labels(get_given_options(args), sheet, output, args.sheet_encoding, args.force)
    if args.json:
        print(json.dumps(summary))
        return
    if sheet:
        counts = [f"{summary[outcome]:,} {outcome}" for outcome in OUTCOMES if summary[outcome]]
        print(f"Labels in {sheet}: {', '.join(counts) or 'none'}.")
    print(f'Labeled rows in study "{summary["study"]}": {summary["labeled"]:,}.')
    for note in summary["notes"]:
        print(note)
    if output:
        print(f"Wrote the table with those labels to {output}.")
    if sheet and len(summary["classes"]) < 2:
        command = f"tune suggest --out {quote_argument(sheet)}{format_study_flags(args)}"
        print(f"\nNext:\n  {command}  # tuning needs labels of two classes")
    elif summary["new"] or summary["corrected"]:
        print(f"\nNext:\n  tune run{format_study_flags(args)}")


def handle_simulate(args: Namespace) -> None:
    # The other two commands do without the learners, which are slow to import.
    from tuner.study.annotation.simulate import SimulationSchedule, simulate_labeling

    schedule = SimulationSchedule(args.start, args.batch, args.rounds, args.seeds)
    with ProgressDisplay() as display:

        def update_progress(done: int, total: int) -> None:
            display.stage = display.stage or Stage("rounds", total, done)
            display.stage.done = done

        strategies = args.strategy or ["auto"]
        summary = simulate_labeling(get_given_options(args), schedule, strategies, update_progress)
        display.start_stage(None)
    if args.json:
        print(json.dumps(summary))
    else:
        print(format_simulation(summary), *summary.get("notes", ()), sep="\n")
