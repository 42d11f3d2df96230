"""The manual works as written. Running this module regenerates docs/commands.md."""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.docs import PAGES, ROOT, read_code_blocks
from tuner.cli.parser import COMMANDS, parse_arguments

COMMAND_REFERENCE = ROOT / "docs" / "commands.md"
NUMBER_PATTERN = r"\d+(?:[.,]\d+)*"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def render_command_reference() -> str:
    sections = [
        "# Commands",
        "<!-- Generated from tuner/cli/parser.py by: python -m tests.test_docs -->",
        "Results go to standard output and progress to standard error. Invalid input gives a"
        " one-line error and exit status 2.",
        "On a terminal, progress is one line with the elapsed and remaining time. Elsewhere it is a"
        " line after 5 seconds, one whenever the time has doubled, and one after the last trial."
        " The best trial's score there is optimistic; the summary's expected score is not.",
    ]
    for name, (description, arguments) in COMMANDS.items():
        rows = ["| Argument | Meaning |", "|---|---|"]
        for argument in arguments:
            settings = argument.settings
            value = settings.get("metavar") or "\\|".join(settings.get("choices", ()))
            usage = f"{', '.join(argument.flags)} {value}".strip()
            rows.append(f"| `{usage}` | {settings['help']} |")
        sentence = f"{description[0].upper()}{description[1:]}."
        sections += [f"## tune {name}", sentence, "\n".join(rows)]
    return "\n\n".join(sections) + "\n"


def split_arguments(line: str) -> list[str]:
    return shlex.split(re.split(r" [>|&]", line)[0], comments=True)


def assert_output_matches(documented: str, output: str) -> None:
    """Each documented line is in `output`, where `...` stands for any text.

    Scores and trial counts depend on `--trials`, so the numbers on their lines may differ.
    """
    output = " ".join(output.split())
    for line in documented.splitlines():
        parts = [re.escape(" ".join(part.split())) for part in line.split("...")]
        pattern = ".*".join(parts)
        if re.search("%|trial", line):
            pattern = re.sub(r"\d+(?:\\?[.,]\d+)*", lambda _: NUMBER_PATTERN, pattern)
        assert re.search(pattern, output), f"{line!r} is not in: {output}"


def test_the_command_reference_is_current():
    expected = render_command_reference()
    assert COMMAND_REFERENCE.read_text("utf-8") == expected, "run: python -m tests.test_docs"


@each_page
def test_the_examples_run(page, run_cli, capsys):
    """Python and console blocks run in order, with few trials. Shell blocks are only parsed."""
    shutil.copytree(ROOT / "data", "data")
    Path("studies").mkdir()
    for study_file in (ROOT / "studies").glob("*.toml"):
        shutil.copy(study_file, "studies")
    namespace: dict = {}
    for language, code in read_code_blocks(page):
        # onnxruntime has no build for Python 3.15.
        if language == "python" and ("onnx_probabilities" not in code or find_spec("onnxruntime")):
            exec(re.sub(r"trials=\d+", "trials=2", code), namespace)
            output = capsys.readouterr().out
            assert len(output.splitlines()) >= len(re.findall(r"^print\(", code, re.M))
            assert_output_matches("\n".join(re.findall("# prints (.*)", code)), output)
        code = code.replace("\\\n", " ")
        for line in re.findall("^tune (.*)", code, re.M):
            parse_arguments(split_arguments(line))
        for line, documented in re.findall(r"^\$ tune (.*)\n((?:(?!\$ ).*\n)*)", code, re.M):
            arguments = split_arguments(line)
            result = run_cli(*arguments, *["--trials", 2] * (arguments[0] in ("run", "simulate")))
            assert result.status == 0, result.stderr
            assert_output_matches(documented, result.stderr + result.stdout)
            if "--out" in arguments:
                assert Path(arguments[arguments.index("--out") + 1]).stat().st_size
            if arguments[0] == "run":
                assert re.search(r"Expected .* on new rows: \d", result.stdout)


@pytest.mark.parametrize("documented", ["Wrote 11 rows.", "Recall: 90.0%.", "Read ... columns"])
def test_output_that_differs_from_the_documented_one_is_detected(documented):
    output = "Wrote 10 rows. Accuracy: 85.5%."
    assert_output_matches("Wrote 10 ...\nAccuracy: 90.0%.", output)
    with pytest.raises(AssertionError):
        assert_output_matches(documented, output)


@each_page
def test_every_link_target_exists(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert not [link for link in links if not (page.parent / link).exists()]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


if __name__ == "__main__":
    COMMAND_REFERENCE.write_text(render_command_reference(), "utf-8")
