"""The report and the dashboards, in Chromium and over HTTP."""

import http.client
import json
import os
import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import optuna_dashboard
import pytest
from playwright.sync_api import expect, sync_playwright

import tuner
from tuner.cli.main import main
from tuner.web.server import create_server

SCRIPT = "<script>alert(1)</script>"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    """Study 1 has clear classes; study 2 has random labels, and settings that collapse."""
    path = tmp_path_factory.mktemp("browser") / "studies.db"
    rng, class_indices = np.random.default_rng(0), np.arange(150) % 3
    labels = [[SCRIPT, "*b*", "c"][k] if row < 30 else None for row, k in enumerate(class_indices)]
    labels[30] = "![x](http://127.0.0.1:1/x.png)"
    tuner.run(
        rng.normal(4 * np.eye(3)[class_indices]), labels, trials=40, study="good", storage=path
    )
    unstable_ranges = {
        "alpha_peak": 20,
        "band": 1000,
        "teacher": "none",
        "threshold": 0,
        "alpha_start": 0,
    }
    tuner.run(
        rng.normal(size=(150, 3)),
        labels,
        trials=6,
        search=unstable_ranges,
        study="bad",
        storage=path,
    )
    return path


@pytest.fixture(scope="module")
def address(storage):
    """The URL of a running `tune dashboard`."""
    code = "from tuner.cli.main import console; console()"
    command = [sys.executable, "-c", code, "dashboard", "--port", "0", "--storage", storage]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=FLAGS)


@contextmanager
def open_monitored_page(browser, base_url: str):
    """A page that must log no error, show no dialog, and request nothing outside `base_url`."""
    errors = []

    def filter_request(route):
        if route.request.url.startswith(base_url):
            return route.continue_()
        errors.append(route.request.url)
        return route.abort()

    with closing(browser.new_page()) as page:
        page.route("**/*", filter_request)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield page
        assert not errors


def send_request(address: str, method: str, path: str, **headers: str) -> tuple[int, bytes]:
    with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        body = (
            None if method == "GET" else json.dumps({"study_name": "x", "version": 1, "body": ""})
        )
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        return response.status, response.read()


def dump_database(storage) -> list[str]:
    with closing(sqlite3.connect(storage)) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize("study", ["good", "bad"])
def test_the_report_works_offline_and_shows_a_script_as_text(browser, storage, tmp_path, study):
    report_path = tmp_path / "report.html"
    assert (
        main(["report", "--study", study, "--storage", str(storage), "--out", str(report_path)])
        == 0
    )
    with open_monitored_page(browser, report_path.as_uri()) as page:
        page.goto(report_path.as_uri())
        expect(page.locator("section").first).to_contain_text("Expected accuracy on new rows")
        expect(page.get_by_text("Do not rely on this model")).to_have_count(int(study == "bad"))
        assert study == "good" or "collapsed" in page.inner_text("#trials")
        expect(page.locator(".confusion").get_by_text(SCRIPT).first).to_be_visible()
        expect(page.locator("script, img")).to_have_count(0)
        expect(page.locator("#trials circle > title")).to_have_count(40 if study == "good" else 6)
        expect(page.locator("#ramp svg")).to_have_count(int(study == "good"))
        assert not re.search(r"\b(nan|inf)\b", page.content())
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_dashboard_names_its_metric_and_gives_the_verdict_and_members(browser, address):
    with open_monitored_page(browser, address) as page:
        page.goto(f"{address}/dashboard/studies/1")
        expect(page.locator(".ytitle").first).to_contain_text("cross-validated loss")
        expect(page.get_by_text("Expected accuracy on new rows")).to_be_visible()
        page.locator("a[href$='/note']").click()
        expect(page.get_by_text("![x](")).to_be_visible()
        page.locator("a[href*='numbers=']").first.click()
        expect(page.get_by_text("It is part of the model")).to_be_visible()


def test_a_collapsed_trial_explains_itself_in_the_dashboard(browser, address):
    trials = json.loads(send_request(address, "GET", "/api/studies/2")[1])["trials"]
    collapsed = next(trial for trial in trials if "collapsed" in trial["note"]["body"])
    with open_monitored_page(browser, address) as page:
        page.goto(f"{address}/dashboard/studies/2/trials?numbers={collapsed['number']}")
        expect(page.get_by_text("The pseudo-labels collapsed")).to_be_visible()
        image = page.get_by_alt_text("pseudo-labels over training")
        expect(image).to_have_js_property("naturalWidth", 940)
        page.goto(address + image.get_attribute("src"))
        expect(page.locator("text", has_text=SCRIPT)).to_be_visible()


def test_the_stock_dashboard_shows_history_importances_and_trials(browser, storage):
    with create_server(optuna_dashboard.wsgi(f"sqlite:///{storage}"), 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base_url = f"http://127.0.0.1:{server.server_port}"
        with open_monitored_page(browser, base_url) as page:
            page.goto(f"{base_url}/dashboard/studies/1")
            expect(page.locator(".scatterlayer .point").first).to_be_visible()
            expect(page.locator(".ytick", has_text="learning_rate")).to_be_visible()
            page.locator("a[href$='/trials']").click()
            expect(page.get_by_text("40 Trials")).to_be_visible()
        server.shutdown()


def test_the_dashboard_explains_trials_during_their_run(address, storage):
    responses = []

    def fetch_study(trial):
        responses.append(json.loads(send_request(address, "GET", "/api/studies/3")[1]))

    rows = np.random.default_rng(0).normal(size=(40, 2))
    tuner.run(rows, ["a", "b", None, None] * 10, trials=2, storage=storage, progress=fetch_study)
    assert "Expected accuracy" in responses[0]["note"]["body"]
    assert "Held-out accuracy" in responses[0]["trials"][0]["note"]["body"]


def test_no_request_changes_or_deletes_a_study(address, storage):
    before = dump_database(storage)
    for method, path in [
        ("DELETE", "/api/studies/1"),
        ("POST", "/api/studies/1/rename"),
        ("POST", "/api/studies"),
        ("PUT", "/api/studies/1/note"),
    ]:
        status, body = send_request(address, method, path)
        assert (status, b"read-only" in body) == (403, True)
    for path in ("/api/studies/1", "/tune/1/report", "/tune/1/trials/0.svg"):
        assert send_request(address, "GET", path)[0] == 200
    assert dump_database(storage) == before


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "localhost.elsewhere.example"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_rejected(address, headers, status):
    assert send_request(address, "GET", "/api/studies", **headers)[0] == status


@pytest.mark.parametrize("path", ["/tune/9/report", "/tune/1/trials/999.svg", "/api/studies/9"])
def test_a_missing_study_or_trial_has_status_404(address, path):
    assert send_request(address, "GET", path)[0] == 404


def test_a_port_in_use_gives_an_error_that_names_the_option(address, storage, run_cli):
    result = run_cli("dashboard", "--storage", storage, "--port", urlsplit(address).port)
    assert (result.status, "--port" in result.stderr) == (2, True)


@pytest.mark.parametrize(("platform", "expected"), [("win32", False), ("linux", True)])
def test_server_reuses_an_address_except_on_windows(monkeypatch, platform, expected):
    from tuner.web import server

    monkeypatch.setattr(sys, "platform", platform)
    assert runpy.run_path(server.__file__)["Server"].allow_reuse_address == expected
