"""The summary of a round. Its keys are public: `--json` prints them, and studies store them."""

from typing import Any, NotRequired, TypedDict


class BestTrial(TypedDict):
    """`control` is true for a supervised-only trial."""

    trial: int
    params: dict[str, Any]
    control: bool


class ExpectedScore(TypedDict):
    """The estimated `metric` on new rows, with a 95% interval."""

    metric: str
    value: float
    low: float
    high: float


class SplitScore(TypedDict):
    """The study's metric (`value`) and the accuracy, on that many `rows`."""

    value: float
    accuracy: float
    rows: int


class SplitScores(TypedDict, total=False):
    labeled: SplitScore
    unlabeled: SplitScore
    test: SplitScore


class RoundDigest(TypedDict):
    round: int
    labeled: int
    expected: ExpectedScore
    test: float | None


class DataDescription(TypedDict):
    """The rows after the first `main_rows` are those of `unlabeled_file`."""

    name: str
    rows: int
    labeled: int
    label: str | None
    label_reason: str
    classes: list[str]
    class_values: list[Any]
    counts: dict[str, int]
    columns: dict[str, str]
    ignored: dict[str, str]
    grouped: bool
    main_rows: int
    unlabeled_file: str | None
    notes: list[str]
    answers_checksum: int


class StudySummary(SplitScores):
    """It omits the trials' own scores, since selection biases the best one upwards.

    `unfair` flags sampling bias, `shares` are the class priors, and `members` are the trials in the
    ensemble. `bias_probability` is the probability that some classes were labeled more readily.
    The optional keys describe one run, and are not stored.
    """

    study: str
    round: int
    method: str
    trials: int
    pruned: int
    best: BestTrial
    members: list[int]
    expected: ExpectedScore
    verdict: str | None
    gain: float
    unfair: bool
    bias_probability: float
    stated_prior: bool
    baselines: dict[str, float]
    without_near_duplicates: float | None
    unvalidated: list[str]
    shares: dict[str, float]
    data: DataDescription
    warnings: NotRequired[list[str]]
    target: NotRequired[int]
    changes: NotRequired[list[str]]
    earlier: NotRequired[list[RoundDigest]]
    seconds: NotRequired[float]
    storage: NotRequired[str]


def digest_round(summary: StudySummary) -> RoundDigest:
    return {
        "round": summary["round"],
        "labeled": summary["data"]["labeled"],
        "expected": summary["expected"],
        "test": summary["test"]["value"] if "test" in summary else None,
    }
