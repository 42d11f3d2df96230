"""The commands on stored studies. `list` and `export-best` must not import NumPy."""

import json
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.cli.terminal import format_study_flags, print_table
from tuner.errors import NoCompletedTrialError, Option, TuneError
from tuner.export.card import describe_retained_data
from tuner.export.directory import write_model_directory
from tuner.export.manifest import StoredModel
from tuner.files import write_atomically
from tuner.formatting import format_count, quote_argument
from tuner.labeling.annotations import compute_checksum
from tuner.model.findings import METRIC_NAMES, format_estimate, list_findings
from tuner.storage.database import Database
from tuner.storage.rounds import Round
from tuner.storage.studies import Study, list_studies, load_study, open_study
from tuner.study.request import build_overwrite_policy
from tuner.study.results import load_model_bytes, load_summary
from tuner.study.transfer import copy_study, delete_study

_JSON_KEYS = ("study", "round", "trials", "members", "expected", "verdict")
_HEADER = ("study", "round", "trials", "labeled", "rows", "expected (95% interval)", "verdict")


def handle_list(args: Namespace) -> None:
    with Database(args.storage) as database:
        if args.study or (args.storage and database.is_missing):
            studies = [load_study(database, args.study)]
        else:
            studies = list_studies(database)
        entries = [_build_entry(round_) for study in studies for round_ in study.rounds]
    for name in (study.name for study in studies if study.has_deleted_rounds):
        note = f"Study {name!r} has rounds that were deleted in Optuna, which leaves their rows."
        print(note, "tune delete removes the whole study.", file=sys.stderr)
    if args.json:
        print(json.dumps({"studies": entries}))
    elif not entries:
        print("No study has been tuned yet. Start with: tune run FILE")
    else:
        print_table([_HEADER, *map(_format_entry, entries)])


def _build_entry(round_: Round) -> dict[str, Any]:
    try:
        summary = load_summary(round_)
    except NoCompletedTrialError:
        summary = None
    return {
        "study": round_.study_name,
        "round": round_.number,
        "trials": round_.count_trials(),
        "target": round_.target,
        "labeled": round_.data["labeled"],
        "rows": round_.data["rows"],
        "expected": summary["expected"] if summary else None,
        "verdict": summary["verdict"] if summary else None,
    }


def _format_entry(entry: dict[str, Any]) -> tuple[str, ...]:
    trials = f"{entry['trials']}" + f" of {entry['target']}" * (entry["trials"] < entry["target"])
    score = "none yet"
    if expected := entry["expected"]:
        score = f"{METRIC_NAMES[expected['metric']]} {format_estimate(expected)}"
    counts = (f"{entry[key]:,}" for key in ("labeled", "rows"))
    return (entry["study"], str(entry["round"]), trials, *counts, score, entry["verdict"] or "")


def handle_export_best(args: Namespace) -> None:
    with open_study(args.storage, args.study) as study:
        directory = str(args.out or Path("models", study.name))
        model = StoredModel.from_bytes(load_model_bytes(study.get_round(args.round), args.trial))
        policy = build_overwrite_policy("export-best", study, args.force)
        write_model_directory(model, directory, args.format or (), policy)
        _warn_about_unused_annotations(study, args)
    about = model.about
    if args.json:
        print(json.dumps({"model": directory} | {key: about[key] for key in _JSON_KEYS}))
        return
    members = ", ".join(map(str, about["members"]))
    source = f"the average of trials {members}" if len(about["members"]) > 1 else f"trial {members}"
    print(f'Wrote {directory}: study "{about["study"]}", round {about["round"]}, {source}.')
    print(*list_findings(about), describe_retained_data(model.manifest), sep="\n")
    print(f"\nNext:\n  tune predict {quote_argument(directory)} FILE --out predicted.csv")


def handle_dashboard(args: Namespace) -> None:
    from tuner.web.dashboard import create_dashboard
    from tuner.web.server import HOST, create_server

    with open_study(args.storage, args.study) as study:
        round_, application = study.get_round(), create_dashboard(study.database)
        with create_server(application, args.port) as server, suppress(KeyboardInterrupt):
            url = f"http://{HOST}:{server.server_port}/dashboard/studies/{round_.optuna_id}"
            print(f"Browse {round_.name} at {url}\nIt is read-only. Ctrl-C stops it.", flush=True)
            server.serve_forever()


def handle_report(args: Namespace) -> None:
    from tuner.study.report import render_report

    with open_study(args.storage, args.study) as study:
        stem = study.name if args.round is None else f"{study.name}-round-{args.round}"
        path = Path(args.out or Path("reports", f"{stem}.html"))
        page = render_report(study, args.round)
        policy = build_overwrite_policy("report", study, args.force)
        with policy.guard(path), write_atomically(path) as staged:
            staged.write_text(page, encoding="utf-8")
        _warn_about_unused_annotations(study, args)
    if args.json:
        number = study.get_round(args.round).number
        print(json.dumps({"study": study.name, "round": number, "out": str(path)}))
    else:
        print(f"Wrote {path}. Open it in a browser: {path.resolve().as_uri()}")


def handle_delete(args: Namespace) -> None:
    def confirm_deletion(study: Study) -> None:
        if args.yes:
            return
        label_count = sum(bool(item.label) for item in study.load_annotations())
        rounds, labels = (
            format_count(len(study.rounds), "round"),
            format_count(label_count, "label"),
        )
        content = f"study {study.name!r}, with {rounds} and {labels} from sheets"
        if not (sys.stdin and sys.stdin.isatty()):
            raise TuneError(t"this would delete {content}. Confirm with {Option('yes', True)}.")
        print(f"Delete {content}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise TuneError("nothing was deleted.")

    study = delete_study(args.study, args.storage, confirm_deletion)
    output = {"study": study.name, "rounds": len(study.rounds)}
    name = study.database.location.display_name
    print(json.dumps(output) if args.json else f'Deleted study "{study.name}" from {name}.')


def handle_copy(args: Namespace) -> None:
    study, copy = copy_study(args.study, args.to, args.storage)
    name = copy.database.location.display_name
    output = {"study": study.name, "rounds": len(study.rounds), "to": name}
    print(json.dumps(output) if args.json else f'Copied study "{study.name}" to {name}.')


def _warn_about_unused_annotations(study: Study, args: Namespace) -> None:
    """`tune label` records answers, but only `tune run` trains on them."""
    checksum = compute_checksum(study.load_annotations())
    if args.round is None and checksum != study.get_round().data["answers_checksum"]:
        note = "This model has not learned the latest answers. To include them: tune run"
        print(note + format_study_flags(args), file=sys.stderr)
