"""Runs the examples of the README and the manual, each page in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|toml|latex|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"[#%] ([\w.-]+\.(?:toml|tex))\n")
COMMAND = re.compile(r"^\$ (derivs .*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def words(text):
    """The words of some output, leaving out figures and layout, which vary between machines."""
    return set(re.findall(r"[A-Za-z_]{3,}", text))


def run_commands(session):
    for command, shown in COMMAND.findall(session.replace("\\\n", " ")):
        arguments = [sys.executable, "-m", *shlex.split(command, comments=True)]
        done = subprocess.run(arguments, capture_output=True, encoding="utf-8")
        output = done.stdout + done.stderr
        assert "Traceback" not in output, output
        assert done.returncode != 2 or "error" in shown, output
        assert words(shown) <= words(output), output


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "example"}
    for language, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(body, page.name, "exec"), namespace)
        elif language == "console":
            run_commands(body)
        elif named := FILE_NAME.match(body):
            Path(named[1]).write_text(body, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
