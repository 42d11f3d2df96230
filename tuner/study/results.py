"""A round's summary and model: as stored by its last run, or else computed from its trials.

Computing them imports slow modules, which reading them back must not.
"""

from typing import TYPE_CHECKING

from tuner.errors import Option, TuneError
from tuner.export.manifest import deserialize_model, serialize_model
from tuner.storage.rounds import Round
from tuner.summary import StudySummary
from tuner.validation.trial import filter_completed

if TYPE_CHECKING:
    from tuner.model.predictor import Predictor


def has_model(round_: Round) -> bool:
    return bool(round_.summary or filter_completed(round_.load_trials()))


def load_summary(round_: Round) -> StudySummary:
    if summary := _get_current_summary(round_):
        return summary
    from tuner.study.assembly import RoundAssembler

    return RoundAssembler(round_, round_.load_trials()).build_summary()


def load_model_bytes(round_: Round, trial: int | str | None = None) -> bytes:
    """Return the serialized ensemble, or only `trial`, which is a number or "best"."""
    if trial is None and _get_current_summary(round_):
        return round_.load_result_model()
    from tuner.study.assembly import RoundAssembler

    if trial == "best":
        trial = load_summary(round_)["best"]["trial"]
    if trial is not None and not str(trial).isdecimal():
        raise TuneError(t"{Option('trial')} takes a trial number or best, not {trial!r}.")
    assembler = RoundAssembler(round_, round_.load_trials(), None if trial is None else int(trial))
    return serialize_model(assembler.build_predictor())


def load_predictor(round_: Round) -> Predictor:
    return deserialize_model(load_model_bytes(round_))


def _get_current_summary(round_: Round) -> StudySummary | None:
    """Return the stored summary, unless trials were added after it."""
    summary = round_.summary
    return summary if summary and summary["trials"] == round_.count_trials() else None
