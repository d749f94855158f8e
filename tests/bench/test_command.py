import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import welmax as wm
from welmax.bench.results import read_results
from welmax.cli.bench import bench

SOLVER = """
import welmax as wm
from welmax_policies.constant import ConstantRule

class Lazy(wm.Solver):
    name = "lazy"

    def solve(self, policy_class, problem):
        print("chatter", flush=True)
        return wm.Answer(ConstantRule(arm=0), 0.0)
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOLVER)
    pd.DataFrame({"age": [30, 40], "none": [1, 1], "call": [2, 6], "w": [3, 1]}).to_csv("rewards.csv")
    app = typer.Typer()
    app.command()(bench)
    return lambda line: CliRunner().invoke(app, f"--class constant {line}", catch_exceptions=False)


def test_a_file_and_a_solver_from_a_script_give_a_table_plots_and_a_verdict(command, tmp_path):
    result = command(
        "--data rewards.csv --features age --rewards none,call --weights w "
        "--solver closed-form --solver mine.py:Lazy --out runs.csv --plots plots"
    )
    assert result.exit_code == 1
    assert "optimal (REFUTED)" in result.stdout
    assert "rewards.csv: lazy: optimal" in result.stderr
    assert read_results("runs.csv")["value"].tolist() == pytest.approx([3, 1])
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {
        "gaps.png",
        "profile.png",
        "scaling.png",
    }


def test_a_constraint_reaches_the_solver(command):
    result = command("weak --solver mine.py:Lazy --constraint 'budget(share=0.3)'")
    assert result.exit_code == 0
    assert "lazy: it takes 0 constraint rows" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--data rewards.csv", "needs --features and --rewards"),
        ("--rewards call", "Give it with --data"),
        ("--data rewards.csv --features age --rewards cal", "Did you mean 'call'"),
        ("--solver mine.py:Lasy", "Did you mean 'Lazy'"),
        ("--solver absent.py:Lazy", "Cannot load absent.py"),
        ("--plots mine.py", "Cannot make the folder"),
    ],
)
def test_bad_input_is_explained(command, line, message):
    with pytest.raises(wm.InputError, match=message):
        command(line)
