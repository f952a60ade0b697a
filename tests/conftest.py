import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from em_dagster.config.job import Job
from tests.servers import PATIENCE


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EM_DAGSTER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def float32():
    """For tests that compare vectors closely, whatever the processor."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EM_DAGSTER_PRECISION", "float32")
        yield


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes or rows to a file, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def command(tmp_path):
    """Runs the installed command in the test's folder."""

    def command(*arguments, **environment):
        line = [Path(sys.executable).with_name("em-dagster"), *arguments]
        return subprocess.run(line, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)

    return command


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(viewport={"width": 2400, "height": 1100})
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        context.set_default_timeout(1000 * PATIENCE)
        expect.set_options(timeout=1000 * PATIENCE)
        yield context.new_page()
        browser.close()


@pytest.fixture
def job_on(tmp_path):
    """Saves the tables under the keys that they have in the job."""

    def job_on(settings=None, **tables):
        for key, table in tables.items():
            table.to_csv(tmp_path / f"{key}.csv", index=False)
        files = {key: f"{key}.csv" for key in tables}
        return Job(**{"name": "people", "out": "out", "encoder": "none", **files, **(settings or {})}).anchored(
            tmp_path
        )

    return job_on
