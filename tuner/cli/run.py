"""`tune run`."""

import json
import math
import shutil
import signal
import sys
import textwrap
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from tuner.cli.parser import get_given_options
from tuner.cli.progress import ProgressDisplay, Stage
from tuner.config import RunConfig
from tuner.errors import Message, NoCompletedTrialError, render_message
from tuner.formatting import quote_argument
from tuner.model.findings import METRIC_NAMES, format_metric
from tuner.report.summary import format_summary
from tuner.study.run import run_study
from tuner.study.tuning import RunCallback
from tuner.summary import StudySummary
from tuner.validation.trial import TrialRecord

_MAX_LINE_WIDTH = 100


class _TerminalCallback(RunCallback, ExitStack):
    """Shows progress. During the search, SIGINT or SIGTERM ends the run with its summary."""

    interface = "cli"
    signal_number = 0
    _best_loss = math.inf

    def __init__(self) -> None:
        super().__init__()
        self._display = self.enter_context(ProgressDisplay())

    def on_message(self, message: Message) -> None:
        self._display.print_line(render_message(message, "cli"))

    def on_stage_start(self, name: str) -> None:
        self._display.start_stage(Stage(name))

    def on_search_start(
        self, earlier_trials: Sequence[TrialRecord], target: int, config: RunConfig
    ) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            self.callback(signal.signal, number, signal.signal(number, self._handle_signal))
        self._metric = config.metric
        self._search = Stage("trials", target, len(earlier_trials), config.timeout or math.inf)
        for trial in earlier_trials:
            self.on_trial_stored(trial)
        self._display.start_stage(self._search)

    def on_trial_stored(self, trial: TrialRecord) -> None:
        self._search.done = max(self._search.done, trial.number + 1)
        if trial.loss is not None and trial.loss < self._best_loss:
            self._best_loss, score = trial.loss, format_metric(self._metric, trial.score)
            self._search.detail = f"best trial: {METRIC_NAMES[self._metric]} {score}"

    def _handle_signal(self, number: int, _frame: Any) -> None:
        self.should_stop, self.signal_number = True, number


def handle_run(args: Namespace) -> int:
    with _TerminalCallback() as callback:
        try:
            summary, _ = run_study(get_given_options(args), callback)
        except NoCompletedTrialError as error:
            if not callback.should_stop:
                raise
            callback.on_message(t"Stopped. {error}")
            return 128 + callback.signal_number
    if args.json:
        print(json.dumps(summary))
    else:
        print(f"{_wrap_for_terminal(format_summary(summary))}\n\n{_format_next_steps(summary)}")
    return 128 + callback.signal_number if callback.should_stop else 0


def _wrap_for_terminal(text: str) -> str:
    if not sys.stdout.isatty():
        return text
    width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def _format_next_steps(summary: StudySummary) -> str:
    storage = summary.get("storage")
    flags = f" --storage {quote_argument(storage)}" if storage else ""
    steps = {"export-best": "write the model", "report": "see why, on one page"}
    if summary["data"]["labeled"] < summary["data"]["rows"]:
        steps["suggest --out to-label.csv"] = "the rows most worth labeling"
    if summary["trials"] < summary["target"]:
        steps = {"run": "finish the remaining trials"} | steps
    width = max(map(len, steps)) + len(flags)
    return "Next:\n" + "\n".join(
        f"  tune {step + flags:{width}}  # {purpose}" for step, purpose in steps.items()
    )
