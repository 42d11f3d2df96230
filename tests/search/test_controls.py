"""Samplers, pruners and enqueued trials, driven through stock Optuna objects."""

import pickle
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.pruners import HyperbandPruner, MedianPruner, ThresholdPruner
from optuna.samplers import GridSampler, PartialFixedSampler, RandomSampler, TPESampler

import tuner
from tuner.search.config import SearchConfig
from tuner.search.controls import MirrorStudy

URL = "sqlite:///studies/studies.db"
# One cheap learner, with nothing else to precompute.
SEARCH = {"learner": "linear", "teacher": "none", "focus": "none", "scaling": "standard"}

pytestmark = pytest.mark.usefixtures("run_cli")


def run_trials(path, **options):
    trials = []
    tuner.run(path, search=SEARCH, progress=trials.append, **options)
    return trials


def load_trials(name="blobs"):
    return optuna.load_study(study_name=name, storage=URL).trials


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_an_optuna_sampler_chooses_exactly_the_adaptive_trials(blobs_csv):
    sampler = PartialFixedSampler({"l2_penalty": 0.125}, RandomSampler(0))
    trials = run_trials(blobs_csv, trials=8, sampler=sampler)
    assert [t.params["l2_penalty"] == 0.125 for t in trials] == [not t.blind for t in trials]


def test_an_exhausted_grid_does_not_end_the_run(blobs_csv):
    grid = {"l2_penalty": [0.1], "column_set": ["all"], "alpha_peak": [1], "threshold": [0.5]}
    sampler = GridSampler(grid | {"teacher_weight": [0.5]})
    assert len(run_trials(blobs_csv, trials=22, sampler=sampler)) == 22


def test_the_random_sampler_ignores_the_labels(run_cli, blobs_csv):
    first = run_trials(blobs_csv, trials=60, sampler="random", pruning=False)
    second = run_trials(blobs_csv, trials=60, hide_labels=0.3)  # The options are stored.
    assert [t.params for t in first] == [t.params for t in second]
    assert "Did you mean random?" in run_cli("run", "--sampler", "randm").stderr


def test_an_optuna_pruner_stops_adaptive_trials_and_their_curves_are_stored(blobs_csv):
    pruner = ThresholdPruner(upper=-1, n_warmup_steps=2)
    trials = run_trials(blobs_csv, trials=6, pruner=pruner, enqueue="l2_penalty=0.1")
    assert [bool(t.pruned) for t in trials[1:]] == [not t.blind for t in trials[1:]]
    assert not trials[0].pruned
    for trial, stored in zip(trials, load_trials(), strict=True):
        assert list(stored.intermediate_values) == ([1, 2] if trial.pruned else [1, 2, 3, 4])
    assert load_trials()[0].intermediate_values[4] == trials[0].evidence["losses"].mean()


def test_optuna_objects_give_the_same_trials_for_any_jobs_or_interruption(blobs_csv):
    def run_until(study, count, jobs):
        controls = {"sampler": TPESampler(seed=1), "pruner": HyperbandPruner()}
        options = {"study": study, "trials": count, "jobs": jobs, "enqueue": {"l2_penalty": 2}}
        return [(t.params, t.loss, t.pruned) for t in run_trials(blobs_csv, **controls, **options)]

    expected = run_until("whole", 44, 1)
    assert any(pruned for *_, pruned in expected)
    assert run_until("parts", 23, 4) + run_until("parts", 44, 2) == expected


def test_a_pruner_can_be_sent_to_a_cluster_worker():
    mirror = MirrorStudy(SearchConfig(space={}, trial_count=1, pruner=ThresholdPruner(upper=1)))
    mirror.start_trial(0, {}, False)
    report_loss = pickle.loads(pickle.dumps(mirror.snapshot_pruner()))
    assert [report_loss(1, 0.5), report_loss(2, 1.5)] == [False, True]


def test_enqueued_trials_run_first_and_delay_the_others(run_cli, blobs_csv):
    flags = ("--enqueue", "learning_rate=0.007,alpha_start=0.95", "--enqueue", "tree_depth=1")
    for _ in range(2):
        assert run_cli("run", blobs_csv, "--trials", 3, *flags).status == 0
    network, trees, other = load_trials()
    assert [network.params[name] for name in ("learning_rate", "alpha_end")] == [0.007, 0.95]
    assert (trees.params["learner"], trees.params["tree_depth"]) == ("boosting", 1)
    roles = [trial.user_attrs["role"].split()[0] for trial in (network, trees, other)]
    assert roles == ["guided", "guided", "blind"]
    assert run_cli("report").status == 0


def test_a_trial_from_stock_optuna_runs_once_even_if_enqueued_during_a_run(run_cli, blobs_csv):
    def enqueue_trial(penalty):
        study = optuna.load_study(study_name="blobs", storage=URL)
        study.enqueue_trial({"l2_penalty": penalty}, {"by": "me"}, skip_if_exists=True)

    tuner.run(blobs_csv, search=SEARCH, trials=20, progress=lambda t: t.number or enqueue_trial(3))
    assert [(t.number, t.state.name) for t in load_trials()[19:]] == [
        (19, "COMPLETE"),
        (20, "WAITING"),
    ]
    enqueue_trial("high")
    assert "Removed the enqueued trial {'l2_penalty': 'high'}" in run_cli("run").stderr
    run_cli("run")
    (trial,) = load_trials()[20:]
    assert (trial.number, trial.params["l2_penalty"], trial.user_attrs["by"]) == (20, 3, "me")
    enqueue_trial(4)
    assert run_trials(blobs_csv, trials=1, seed=1)[0].params["l2_penalty"] == 4
    assert len(load_trials()) == 21


def test_a_study_files_trial_runs_in_one_round_only(run_cli, blobs_csv):
    Path("blobs.toml").write_text('file = "blobs.csv"\n[[enqueue]]\nl2_penalty = 0.0123')
    trials = run_trials("blobs.toml", trials=1) + run_trials("blobs.toml", trials=3, seed=1)
    assert [trial.params["l2_penalty"] == 0.0123 for trial in trials] == [True, False, False, False]


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"enqueue": "nois=1"}, "Did you mean noise"),
        ({"enqueue": "noise"}, "NAME=VALUE"),
        ({"enqueue": "noise=nan"}, "noise must be a number"),
        ({"enqueue": "noise=1,tree_depth=2"}, "no learner"),
        ({"enqueue": {"alpha_start": 0.9, "alpha_end": 0.1}}, "exceeds"),
        ({"sampler": RandomSampler}, "instance from optuna.samplers"),
        ({"pruner": "median"}, "instance from optuna.pruners"),
    ],
)
def test_an_invalid_control_stores_nothing(blobs_csv, options, expected_text):
    with pytest.raises(tuner.TuneError, match=expected_text):
        tuner.run(blobs_csv, **options)
    assert not Path("studies").exists()


def test_a_users_study_is_pruned_and_yields_a_model_with_an_unbiased_estimate():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(120, 8)), np.append(rng.permutation(60) % 2, [np.nan] * 60)
    objective = tuner.objective(rows, labels, search=SEARCH)
    study = optuna.create_study(sampler=RandomSampler(0), pruner=MedianPruner(2))
    study.optimize(objective, n_trials=10)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    result = objective.build_result(study)
    assert result.expected["low"] < 0.5 < result.expected["high"]  # The labels are random.
    assert result.summary["trials"] == 32 + sum(t.state.name == "COMPLETE" for t in study.trials)
    result.export("model")
    assert tuner.load("model").predict_proba(rows).shape == (120, 2)
