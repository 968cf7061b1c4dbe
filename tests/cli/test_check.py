"""`derivs check`: its output, its exit status, and what it says to bad input."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from derivs.cli import app

HEAD = "[parameters]\nsigma = '(0, oo)'\n"
CLAIM = "[claims]\nc = 'sigma = sigma'\n"
MIXED = HEAD + "[sources]\ns = 'real'\nu = 'real'\n[mixing]\nx = 's + u'\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "m.toml").write_text(text, encoding="utf-8")
        return CliRunner().invoke(app, ["check", "m.toml", *options], catch_exceptions=False)

    return run


def claims(*formulas):
    return HEAD + "[claims]\n" + "".join(f"c{i} = '{f}'\n" for i, f in enumerate(formulas))


def test_the_whole_command_goes_on_after_a_bad_file():
    command = [sys.executable, "-m", "derivs", "check", "absent.toml", "qubits-misread", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (2, "")
    assert [row["verdict"] for row in rows] == ["error", "refuted", "refuted", "refuted"]
    assert [row["model"] for row in rows[:2]] == ["absent.toml", "qubits-misread"]
    assert rows[1]["diagnosis"].keys() == {"kind", "message"}
    assert rows[1].keys() >= {"name", "read_as", "conditions", "counterexample", "message"}


def test_the_exit_status_is_the_gravest_verdict(run):
    right, wrong = "sigma = sigma", "sigma = 2*sigma"
    assert run(claims(right)).exit_code == 0
    assert run(claims(right, wrong)).exit_code == 1
    assert run(claims(wrong, "sigma = ")).exit_code == 2


def test_a_claim_that_runs_out_of_time_is_undecided_and_the_others_run(run):
    slow = f"partial({'sin(' * 12}sigma{')' * 12}, sigma, 20) = 0"
    result = run(claims(slow, "sigma = sigma"), "--json", "--timeout", "0.2")
    rows = [json.loads(line) for line in result.output.splitlines()]
    assert (result.exit_code, [row["verdict"] for row in rows]) == (3, ["undecided", "proved"])
    assert "out of time" in rows[0]["message"]


def test_the_terminal_tells_the_story_and_keeps_text_as_text(run):
    label = r'"[red]a\u001b[2J"'
    output = run(f"{HEAD}[claims]\n{label} = 'partial(sigma^2, sigma) = sigma'").output
    for words in ("[red]a", "read as", "sigma = 1", "multiplied by 2", "= 2*sigma", "1 refuted"):
        assert words in output
    assert "\x1b" not in output


def test_a_stream_without_greek_letters_still_gets_the_report(tmp_path):
    path = tmp_path / "m.toml"
    path.write_text("title = 'σ'\n" + HEAD + CLAIM, encoding="utf-8")
    assert "1 proved" in CliRunner(charset="ascii").invoke(app, ["check", str(path)]).output


def test_html_replaces_only_its_own_file(run, tmp_path):
    for _ in range(2):
        assert run(claims("sigma = sigma"), "--html", "out.html").exit_code == 0
    assert "proved" in (tmp_path / "out.html").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="exists already"):
        run(claims("sigma = sigma"), "--html", "m.toml")


BAD_INPUT = {
    "name": (claims("sigam = 1"), "c0, column 1", "unknown name `sigam`", "Did you mean `sigma`"),
    "function": (claims("zeta(sigma) = 1"), "c0", "`zeta` is not a function", "[define]"),
    "macro": (claims(r"$\foo{\sigma} = 1$"), "c0, column 2", r"\foo", "define it"),
    "key": ("titel = 'x'\n" + HEAD + CLAIM, "m.toml", "unknown key", "Did you mean `title`"),
    "brackets": (claims("(sigma = 1"), "c0", "never closed", "Add"),
    "braces": (claims(r"$\frac{\sigma}{2 = 1$"), "c0", "{", "}"),
    "quotes": (HEAD + '[claims]\nc = "$\\frac12 = 1$"', "[claims] c", "escape", "single quotes"),
    "cycle": (HEAD + "[define]\na = 'b'\nb = 'a'\n" + CLAIM, "[define]", "cycle", "Write one"),
    "interval": ("[parameters]\nsigma = '(1, 0)'\n" + CLAIM, "sigma", "empty", "lower end first"),
    "empty": ("assume = ['sigma < 0']\n" + HEAD + CLAIM, "assume", "empty", "assum"),
    "inverse": (
        MIXED + "y = 'u'\n[inverse]\nu = 'y'\ns = 'x + y'\n" + CLAIM,
        *("[inverse] s", "[mixing]", "orrect"),
    ),
    "jacobian": (MIXED + "y = '2*s + 2*u'\n" + CLAIM, "[mixing]", "Jacobian", "source"),
    "python": (claims('__import__("os").getcwd() = 1'), "c0, column", "__import__"),
    "tower": (claims("9^9^9^9 = 1"), "c0", "digits", "smaller"),
    "nesting": (claims("(" * 500 + "1" + ")" * 500 + " = 1"), "c0", "nest", "[define]"),
    "size": (claims("1 + " * 50_000 + "1 = 1"), "c0", "characters", "[define]"),
    "no claims": (HEAD, "m.toml", "no claims", "[claims]"),
}


@pytest.mark.parametrize("kind", BAD_INPUT)
def test_bad_input_exits_2_with_place_cause_and_remedy(run, kind):
    text, *expected = BAD_INPUT[kind]
    result = run(text, "--json")
    message = json.loads(result.output)["message"]
    assert result.exit_code == 2
    assert message.startswith("m.toml")
    for words in expected:
        assert words in message
