import json
import sys

import numpy as np
import pytest

from derivs import Model, fit
from derivs.cli import main
from derivs.show.fit import to_html

SIMULATE = [
    *("simulate", "qubits", "--set", "v=0.3", "-n", "500", "--law", "r_1=uniform(0.15, 0.45)"),
    *("--law", "r_2=uniform(0.55, 0.9)", "--law", "Delta_I=normal(0.2, 0.25)"),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["derivs", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


def test_simulate_then_fit(run, tmp_path):
    assert run(*SIMULATE, "--out", "data.csv")[0] == 0
    assert run(*SIMULATE)[1] == (tmp_path / "data.csv").read_text()
    code, out, _ = run(
        "fit", "qubits", "data.csv", "--json", "--sources", "s.npz", "--plot", "p.png"
    )
    result = json.loads(out)
    assert code == 0
    assert abs(result["params"]["v"] - 0.3) < 4 * result["stderr"]["v"]
    assert "tie" in result["warnings"][0]
    assert np.load("s.npz")["Delta_I"].mean() == pytest.approx(0.2, abs=0.08)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_fit_exits_1_and_names_the_line(run, tmp_path):
    (tmp_path / "data.csv").write_text(f"Run 4\n{run(*SIMULATE)[1]}\n0.9,0.9,0.1\n")
    code, out, err = run("fit", "qubits", "data.csv", "--json")
    assert (code, json.loads(out)["reason"]) == (1, "unexplained")
    assert "1 of 501 fails: line 504" in err
    code, out, _ = run("fit", "qubits", "data.csv", "--set-aside", "0.01")
    assert code == 0
    assert "1 of 501 rows set aside: line 504" in out


@pytest.mark.parametrize(
    "arguments", [[*SIMULATE, "--out"], ["fit", "qubits", "data.csv", "--sources"]]
)
def test_no_file_is_overwritten(run, tmp_path, arguments):
    (tmp_path / "mine.csv").write_text("mine")
    code, _, err = run(*arguments, "mine.csv")
    assert (code, (tmp_path / "mine.csv").read_text()) == (2, "mine")
    assert "exists already" in err


def test_the_summary_rounds_by_the_error_and_keeps_text_as_text():
    title = "[bold]<i>Mean"
    model = Model(title=title, data={"y": "real"}, parameters={"m": "real"}, loglik="-(y - m)^2/2")
    result = fit(model, {"y": [1, 2, 3, 7]})
    assert title in repr(result)
    assert "m 3.250 0.500 2.270 to 4.230" in " ".join(repr(result).split())
    assert "&lt;i&gt;Mean" in to_html(result)
    assert "<td>3.250</td>" in result._repr_html_()


def test_the_options_of_a_regression(run, tmp_path):
    (tmp_path / "m.toml").write_text(
        'sizes = ["p"]\nloglik = "y*x @ b - exp(x @ b)"\ndata = {x = "real[p]", y = "count"}\n'
        'parameters = {b = "real[p]"}\ncolumns = {x = ["1", "arm", "age"]}'
    )
    rows = ["2,old,1,1,A", "4,old,2,3,B", "NA,new,3,1,A", "7,new,4,1,B", "7,new,5,2,C"]
    (tmp_path / "d.csv").write_text("\n".join(["y,arm,age,n,site", *rows]))
    options = ["fit", "m.toml", "d.csv", "--missing", "drop", "--weights", "n", "--threads", "1"]
    options += ["--fixed", "b[age]=0", "--start", "b[arm=old]=1"]
    options += ["--estimate", "exp(b[2])", "--intervals", "profile"]
    result = json.loads(run(*options, "--json")[1])
    assert result["params"]["b"] == pytest.approx([np.log(7), np.log(0.5), 0])
    assert result["estimates"]["exp(b[2])"] == pytest.approx(
        [0.5, (1 / 21 + 1 / 14) ** 0.5 / 2], 1e-4
    )
    assert result["dropped"] == [2]
    code, out, _ = run(*options, "--penalty", "b[2]^2", "--plot", "p.svg")
    assert code == 0
    assert "b[arm=old]" in out
    assert "95% profile interval" in " ".join(out.split())


def test_a_bundled_model_takes_noise(run):
    noise = "--noise", "p_1,p_2,p_3=frequencies(1000)"
    assert run(*SIMULATE, *noise, "--out", "shots.csv")[0] == 0
    code, out, _ = run("fit", "qubits", "shots.csv", *noise, "--json")
    found = json.loads(out)
    assert code == 0
    assert abs(found["params"]["v"] - 0.3) < 3 * found["stderr"]["v"] < 0.03
