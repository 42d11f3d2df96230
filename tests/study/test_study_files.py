"""Study files. Running this module regenerates the table in docs/study-files.md."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.docs import ROOT
from tuner.hyperparameters import METHODS, PARAMETER_RANGES
from tuner.search.space import get_search_space, is_in_range, map_from_unit, map_to_unit
from tuner.study.search_space import build_search_space

PAGE = ROOT / "docs" / "study-files.md"


def test_paths_are_relative_to_the_file_and_the_command_line_wins(run_cli, blobs_csv):
    Path("plans").mkdir()
    Path("plans/first.toml").write_text(
        'file = "../blobs.csv"\nstorage = "own.db"\ntrials = 3\nmetric = "f1_macro"\nignore = "z"'
    )
    result = run_cli("run", "--config", "plans/first.toml", "--trials", 1, "--json").json
    assert (result["study"], result["trials"], result["expected"]["metric"]) == (
        "first",
        1,
        "f1_macro",
    )
    assert list(result["data"]["ignored"]) == ["z"]
    assert Path("plans/own.db").exists() and not Path("studies").exists()


def test_a_stored_study_file_is_read_again(run_cli, blobs_csv):
    Path("config.toml").write_text('file = "blobs.csv"\ntrials = 1\n[search]\nnoise = 0.1')
    assert run_cli("run", "config.toml", "--json").json["best"]["params"]["noise"] == 0.1
    Path("config.toml").write_text('file = "blobs.csv"\ntrials = 1\n[search]\nnoise = 0.2')
    result = run_cli("run", "--json").json
    assert (result["round"], result["best"]["params"]["noise"]) == (2, 0.2)


def test_a_study_file_named_now_overrides_an_earlier_command_line(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--metric", "f1_macro", "--trials", 1)
    Path("config.toml").write_text('metric = "balanced_accuracy"\ntrials = 1')
    result = run_cli("run", "--config", "config.toml", "--json").json
    assert (result["study"], result["expected"]["metric"]) == ("blobs", "balanced_accuracy")


def test_a_file_saved_by_notepad_is_read(run_cli, blobs_csv):
    Path("config.toml").write_bytes(
        b'\xef\xbb\xbfFile = "blobs.csv"\r\nhide-labels = 0.25\r\ntrials = 1\r\n'
    )
    assert run_cli("run", "config.toml", "--json").json["data"]["labeled"] == 18


def test_every_trial_stays_within_the_files_ranges(run_cli, blobs_csv, load_optuna_trials):
    Path("config.toml").write_text(
        """[search]
        alpha_start = [0.3, 0.8]
        alpha_end = [0.4, 0.9]
        learning_rate = [0.001, 0.002]
        batch_size = [5, 7, 11]
        hidden_width = {low = 3, high = 9, step = 3}
        hidden_layers = 1
        scaling = ["range"]"""
    )
    run_cli("run", blobs_csv, "--config", "config.toml", "--trials", 12)
    assert len(load_optuna_trials()) == 12
    for *_, params, _ in load_optuna_trials():
        assert params["scaling"] == "range"
        if params["learner"] != "mlp":
            continue
        assert 0.3 <= params.get("alpha_start", 0.3) <= params.get("alpha_end", 0.9) <= 0.9
        assert 0.001 <= params["learning_rate"] <= 0.002
        assert params["batch_size"] in (5, 7, 11) and params["hidden_width"] in (3, 6, 9)
        assert params["hidden_layers"] == 1


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("# later", "sets nothing"),
        ("trails = 5", "Did you mean trials?"),
        ('trials = "many"', "an integer"),
        ("trials = true", "an integer"),
        ("trials = 1\nTrials = 2", "twice"),
        ("label = kind", "not valid TOML"),
        ('label = ["a", "b"]', "one value"),
        ("test = 3", "must be a path"),
        ('test = ["a.csv"]', "must be a path"),
        ("pruning = 1", "true or false"),
        ('config = "config.toml"', "cannot name another"),
        ("noise = [0, 1]", "[search]"),
        ("[search]\ntrials = 5", "above [search]"),
        ("[search]\nlearning_rat = 0.1", "Did you mean learning_rate?"),
        ("[search]\nlearning_rate = [0.1, 0.01]", "Swap the bounds"),
        ("[search]\nthreshold = [0.5, 95]", "from 0 to 1"),
        ("[search]\nthreshold = nan", "from 0 to 1"),
        ("[search]\nbatch_size = [8.5, 16]", "an integer"),
        ("[search]\nbatch_size = {low = 8, high = 20, step = 8}", "miss 20"),
        ("[search]\nnoise = {low = 0, high = 1, log = true}", "above zero"),
        ("[search]\nnoise = {min = 0}", "Choose from low, high"),
        ("[search]\nnoise = []", "one or more"),
        ('[search]\nscaling = ["standrd"]', "Did you mean standard?"),
        ("[search]\nalpha_start = [0.95, 1]", "alpha_end"),
    ],
)
def test_an_invalid_study_file_is_reported_with_its_fix(run_cli, blobs_csv, text, expected_text):
    Path("config.toml").write_text(text)
    result = run_cli("run", blobs_csv, "--config", "config.toml")
    assert result.status == 2 and expected_text in result.stderr and result.stderr.count("\n") == 1
    assert not Path("studies").exists()


def test_mapping_from_the_unit_interval_stays_in_range_and_is_invertible():
    rng = np.random.default_rng(0)
    for _ in range(100):
        low, high = np.sort(rng.uniform(1e-4, 1, 2)).tolist()
        widths = sorted(rng.choice(np.arange(1, 99), 2, replace=False).tolist())
        search = {"learning_rate": [low, high], "noise": [low, high], "hidden_width": widths}
        space = build_search_space("default", search)
        for parameter in (space[name] for name in search):
            for quantile in (0, rng.random(), 1):
                value = map_from_unit(parameter, quantile)
                assert is_in_range(parameter, value)
                restored = map_from_unit(parameter, map_to_unit(parameter, value))
                assert restored == pytest.approx(value, 1e-3)


def render_page() -> str:
    """Return the page, ending with the table of hyperparameters as the code declares them."""

    def format_range(parameter) -> str:
        if parameter is None:
            return ""
        suffix = ", log" * parameter.log + f" by {parameter.step}" * bool(parameter.step)
        return ", ".join(parameter.choices) or f"{parameter.low:g} to {parameter.high:g}{suffix}"

    header = f"| Name | Meaning | {' | '.join(METHODS)} | Allowed |"
    lines = [header, "|---" * (len(METHODS) + 3) + "|"]
    for name, parameter in PARAMETER_RANGES.items():
        ranges = " | ".join(format_range(get_search_space(method).get(name)) for method in METHODS)
        allowed = ", ".join(parameter.choices) or "{:g} to {:g}".format(*parameter.limits)
        lines.append(f"| `{name}` | {parameter.description} | {ranges} | {allowed} |")
    return PAGE.read_text("utf-8").partition("| Name |")[0] + "\n".join(lines) + "\n"


def test_the_documented_hyperparameters_are_current():
    assert PAGE.read_text("utf-8") == render_page(), "run: python -m tests.study.test_study_files"


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
