"""What users install runs the demo, away from the checkout and without the extras."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.install


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(source, programs, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=ROOT)
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(programs / "pip", "uninstall", "--yes", "welmax", cwd=tmp_path)
    run(programs / "pip", "install", target, cwd=tmp_path)

    demo = run(programs / "welmax", "demo", "--report", "report.html", cwd=tmp_path)
    assert "95% interval" in demo.stdout
    assert (tmp_path / "report.html").stat().st_size > 10_000
    assert "amc" in run(programs / "welmax", "plugins", cwd=tmp_path).stdout
