"""Running a stored study: read its files, start or resume a round, tune, and store the result."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from tuner.config import FIRST_ROUND_TRIAL_COUNT, LATER_ROUND_TRIAL_COUNT
from tuner.errors import Message, Option, TuneError, render_message
from tuner.export.manifest import serialize_model
from tuner.labeling.annotations import compute_checksum
from tuner.model.predictor import Predictor
from tuner.search.config import select_warm_starts
from tuner.storage.location import DEFAULT_PATH
from tuner.storage.rounds import Round
from tuner.storage.studies import get_or_create_study
from tuner.study.annotation.dataset import AnnotatedDataset, erase_ignored_cells
from tuner.study.changes import describe_changes, validate_dataset_matches_study
from tuner.study.dataset import Dataset
from tuner.study.options import parse_options
from tuner.study.queue import update_queue
from tuner.study.request import StudyRequest, open_database, resolve_request
from tuner.study.rounds import (
    EncodedSample,
    build_setup,
    build_task,
    describe_dataset,
    encode_sample,
)
from tuner.study.search_space import resolve_enqueued_params
from tuner.study.tuning import RunCallback, compute_deadline, open_backend, tune_round
from tuner.summary import StudySummary, digest_round

_DEFAULT_EXAMPLE_NOTICE = """\
Nothing to tune and no study yet, so this is the bundled digits example.
  Your own table:    tune run FILE --label COLUMN    (a blank label means unlabeled)
  The classic demo:  tune run --example employee"""


class _RunPlan(NamedTuple):
    """A None `sample` resumes the latest round. `annotations_checksum` is that of `dataset`."""

    request: StudyRequest
    dataset: Dataset
    setup: dict[str, Any]
    changes: list[Message]
    sample: EncodedSample | None
    annotations_checksum: int


def run_study(
    given: Mapping[str, Any], callback: RunCallback, y: Any = None
) -> tuple[StudySummary, Predictor]:
    """`given` holds options by name. Invalid input raises before anything is stored."""
    start_time, options = time.monotonic(), parse_options(given)
    with open_database(options) as database, ExitStack() as stack:
        database.should_cancel = lambda: callback.should_stop
        plan = _plan_run(resolve_request(database, options), y, callback)
        request, study = plan.request, plan.request.study
        if request.explicit_options.get("example") != options.get("example"):
            callback.on_message(_DEFAULT_EXAMPLE_NOTICE)
        callback.on_stage_start("Opening the study")
        client = stack.enter_context(open_backend(request.config))
        database.initialize()
        stack.enter_context(
            database.acquire_lock(study.name, _make_wait_handler(request, callback))
        )
        if (
            get_or_create_study(database, study.name).last_run != study.last_run
            or compute_checksum(study.load_annotations()) != plan.annotations_checksum
        ):
            # Another process ran the study or recorded labels before the lock was acquired.
            current = resolve_request(database, request.explicit_options, study.name)
            plan = _plan_run(current, y, callback)
        round_ = _open_round(plan)
        changes = [render_message(change, callback.interface) for change in plan.changes]
        if changes:
            callback.on_message(f"Starting round {round_.number}: {'; '.join(changes)}.")
        update_queue(plan.request, callback.on_message)
        erase_ignored_cells(study, plan.dataset)
        summary, predictor, _ = tune_round(round_, plan.dataset, request.config, client, callback)
        round_.save_result(summary, serialize_model(predictor))
    earlier_rounds = plan.request.study.rounds[:-1]
    summary["earlier"] = [digest_round(other.summary) for other in earlier_rounds if other.summary]
    summary["target"], summary["changes"] = round_.target, changes
    summary["seconds"] = round(time.monotonic() - start_time, 2)
    if database.location.path != DEFAULT_PATH.resolve():
        summary["storage"] = database.location.display_name
    return summary, predictor


def _plan_run(request: StudyRequest, y: Any, callback: RunCallback) -> _RunPlan:
    callback.on_stage_start("Reading the table")
    config, study = request.config, request.study
    for params in config.enqueue:
        resolve_enqueued_params(config, params)
    last_round = study.get_last_tuned_round()
    annotations = study.load_annotations()
    with request.explain_errors():
        annotated = AnnotatedDataset(config, annotations, y)
    if last_round:
        validate_dataset_matches_study(
            last_round, annotated.dataset, request.skip_row_overlap_check
        )
    dataset, is_random, _ = annotated.merge_labels()
    setup, checksum = build_setup(dataset, config), compute_checksum(annotations)
    changes = describe_changes(last_round, setup, dataset) if last_round else []
    if last_round and last_round is study.rounds[-1] and not changes:
        return _RunPlan(request, dataset, setup, [], None, checksum)
    has_same_method = last_round and last_round.setup["method"] == config.method
    starts = select_warm_starts(last_round.load_trials()) if last_round and has_same_method else []
    callback.on_stage_start("Encoding the columns")
    sample = encode_sample(dataset, config.seed, is_random)
    return _RunPlan(request, dataset, setup | {"starts": starts}, changes, sample, checksum)


def _make_wait_handler(request: StudyRequest, callback: RunCallback) -> Callable[[], None]:
    name, deadline = request.study.name, compute_deadline(request.config)
    send_once, timeout = cache(callback.on_message), request.config.timeout

    def on_wait() -> None:
        send_once(f"Another run of study {name!r} is in progress. Waiting for it to finish.")
        if time.monotonic() > deadline:
            raise TuneError(
                t"study {name!r} was still running after {Option('timeout', timeout)}. Retry later."
            )

    return on_wait


def _open_round(plan: _RunPlan) -> Round:
    study, sample, row_numbers = plan.request.study, plan.sample, plan.dataset.row_numbers
    data = describe_dataset(plan.dataset, plan.annotations_checksum)
    # A round that was stopped before its first trial is replaced, but keeps its target.
    if study.rounds and (sample is None or not study.get_round().count_trials()):
        target = plan.request.config.trials or study.get_round().target
    else:
        default = LATER_ROUND_TRIAL_COUNT if plan.changes else FIRST_ROUND_TRIAL_COUNT
        target = plan.request.resolve_trial_count() or default
    if sample is None:
        study.save()
        round_ = study.get_round()
        # The same values may now be on other lines, or in another file.
        round_.resume(target, data, row_numbers[round_.row_indices])
        return round_
    return study.add_round(
        plan.setup,
        data,
        target,
        **sample._asdict(),
        task=build_task(plan.dataset, plan.request.config),
        row_numbers=row_numbers[sample.row_indices],
    )
