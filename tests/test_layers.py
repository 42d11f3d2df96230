"""The import rules that docs/architecture.md describes."""

import ast
import subprocess
import sys

import pytest

from tests.support.docs import ROOT

# Top to bottom. A module may import its own package and those on lower lines.
LAYERS = [
    "cli",
    "web",
    "estimator",
    "api",
    "study",
    "storage",
    "export",
    "report",
    "io",
    "labeling",
    "search",
    "model",
    "validation",
    "learners",
    "preprocessing",
    "schema",
]
CORE = set(LAYERS[LAYERS.index("labeling") :])
MODULES = {
    path.relative_to(ROOT / "tuner"): ast.parse(path.read_text("utf-8"))
    for path in (ROOT / "tuner").rglob("*.py")
    if not path.name.startswith("__")
}


def get_package(path):
    return path.parts[0].removesuffix(".py")


def get_depth(package):
    """Top-level modules that are not in `LAYERS` form the base layer."""
    return LAYERS.index(package) if package in LAYERS else len(LAYERS)


def list_imports(tree):
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def test_every_package_has_a_layer_and_is_documented():
    assert {get_package(path) for path in MODULES if len(path.parts) > 1} <= set(LAYERS)
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    names = set(map(get_package, MODULES))
    assert not [name for name in names if f"`{name}/`" not in page and f"`{name}`" not in page]


def test_imports_point_down():
    upward = [
        f"{path} imports {name}"
        for path, tree in MODULES.items()
        for name in list_imports(tree)
        if name.startswith("tuner.")
        and get_depth(name.split(".")[1]) < get_depth(get_package(path))
    ]
    assert not upward


@pytest.mark.parametrize(
    "forbidden", ["tuner.io", "tuner.storage", "sqlalchemy", "sqlite3", "pathlib"]
)
def test_core_imports_no_file_or_database_module(forbidden):
    assert not [
        path
        for path, tree in MODULES.items()
        if get_package(path) in CORE
        and any(f"{name}.".startswith(f"{forbidden}.") for name in list_imports(tree))
    ]


def test_only_cli_prints_and_only_storage_uses_sql():
    for path, tree in MODULES.items():
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        libraries = {name.partition(".")[0] for name in list_imports(tree)}
        assert get_package(path) == "cli" or "print" not in names, path
        assert get_package(path) == "storage" or not libraries & {"sqlalchemy", "sqlite3"}, path
        assert "pickle" not in libraries, path


def test_estimator_fit_opens_no_database(tmp_path):
    script = (
        "import sys, numpy, tuner\n"
        "connections = []\n"
        "sys.addaudithook(lambda event, _: event == 'sqlite3.connect' and connections.append(1))\n"
        "rows = numpy.random.default_rng(0).normal(size=(60, 2))\n"
        "tuner.PseudoLabelClassifier(trials=2).fit(rows, ['a', 'b', None] * 20)\n"
        "print(len(connections), 'tuner.storage.database' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["0", "False"]
    assert not list(tmp_path.iterdir())
