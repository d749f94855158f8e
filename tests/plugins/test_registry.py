"""Plugins as pip leaves them: a module and a dist-info folder on the path."""

import importlib
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest

import welmax as wm
from tests.plugins.examples import EXAMPLES, example
from welmax.plugins.registry import registry

BAND = (EXAMPLES / "band" / "welmax_band.py").read_text()

X = pd.DataFrame({"age": np.arange(20.0)})
GAINS = np.where((X.age > 5) & (X.age <= 13), 1.0, -1.0)

ADDED_SOLVER = """
    import welmax as wm
    from welmax_policies.constant import ConstantRule

    class Lazy(wm.Solver):
        name = "{name}"

        def solve(self, policy_class, problem):
            return wm.Answer(ConstantRule(arm=1), float("inf"))

    @wm.hookimpl
    def welmax_solvers():
        return {{"constant": [Lazy()]}}
"""


class Site:
    def __init__(self, folder):
        self.folder = folder

    def install(self, name, source, attribute=""):
        (self.folder / f"{name}.py").write_text(textwrap.dedent(source))
        info = self.folder / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[welmax]\n{name} = {name}{attribute}\n")
        self.refresh()

    def uninstall(self, name):
        (self.folder / f"{name}-1.0.dist-info" / "entry_points.txt").unlink()
        self.refresh()

    def refresh(self):
        importlib.invalidate_caches()
        registry.cache_clear()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield Site(tmp_path)
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)
    registry.cache_clear()


def failures():
    return {origin.package: reason for origin, reason in registry().failures.items()}


def test_built_in_classes_arrive_like_any_other(site):
    site.install("bands", BAND)
    origins = {offer.name: offer.origin.package for offer in registry().classes}
    assert origins["cells"] == origins["tree"] == "welmax"
    assert origins["band"] == "bands"
    assert registry().policy_class("band").item not in registry().built_in_classes()


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import not_a_module", "ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (BAND.replace("def welmax_policy_classes", "def welmax_policy_class"), "welmax_policy_class"),
        (BAND.replace("return [Band]", "return [Band()]"), "subclasses of wm.PolicyClass"),
        (BAND.replace("return [Band]", "return 1 / 0"), "ZeroDivisionError"),
        (BAND.replace("def welmax_policy_classes()", "def welmax_policy_classes(extra)"), "extra"),
        (BAND.replace("@wm.hookimpl", ""), "Put @wm.hookimpl above it"),
        (ADDED_SOLVER.format(name="a") + "\n    def welmax_learners(): ...", "welmax_learners is not marked"),
        ("", "has no hooks"),
        (BAND.replace("return [Band]", "return Band"), "must return a list"),
        (BAND.replace("(TryAll(),)", "TryAll()"), "tuple of wm.Solver instances"),
        (ADDED_SOLVER.format(name="a").replace('"constant"', '"constnt"'), "Did you mean 'constant'"),
        (ADDED_SOLVER.format(name="a").replace("[Lazy()]", "[Lazy]"), "wm.Solver instances"),
        (ADDED_SOLVER.format(name="a").replace('{"constant": [Lazy()]}', "[Lazy()]"), "must return a dict"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_broken_plugin_is_reported_and_stops_nothing_else(site, caplog, source, reason):
    site.install("a_broken", source)
    site.install("bands", BAND)
    assert reason in failures()["a_broken"]
    assert "bands" not in failures()
    assert "a_broken 1.0" in caplog.text
    assert wm.solve(registry().policy_class("band").item(), X, GAINS).value == pytest.approx(0.4)


def test_an_entry_point_that_names_a_class_is_reported(site):
    site.install("bands", BAND, ":Band")
    assert '"bands" alone' in failures()["bands"]


def test_a_clash_of_class_names_names_both_packages(site):
    site.install("bands", BAND)
    site.install("stripes", BAND)
    with pytest.raises(wm.PluginError, match=r"'band' is claimed by bands 1\.0 and stripes 1\.0"):
        registry().policy_class("band")
    assert registry().policy_class("cells").item is wm.Cells


def test_an_added_solver_runs_only_when_named(site):
    site.install("lazy", ADDED_SOLVER.format(name="lazy"))
    assert wm.solve(wm.Constant(), X, GAINS).solver == "closed-form"
    named = wm.solve(wm.Constant(), X, GAINS, solver="lazy")
    assert (named.solver, named.value, named.optimal) == ("lazy", pytest.approx(-0.2), False)
    with pytest.raises(wm.InputError, match="no cells solver 'lazy'"):
        wm.solve(wm.Cells(), X, GAINS, solver="lazy")


def test_an_added_solver_cannot_take_over_a_name(site):
    site.install("usurper", ADDED_SOLVER.format(name="closed-form"))
    assert wm.solve(wm.Constant(), X, GAINS).optimal
    with pytest.raises(wm.PluginError, match=r"claimed by welmax .* and usurper 1\.0"):
        wm.solve(wm.Constant(), X, GAINS, solver="closed-form")


def test_a_rule_whose_plugin_is_absent_names_the_package(site, tmp_path):
    site.install("bands", BAND)
    policy = wm.solve(registry().policy_class("band").item(), X, GAINS).policy
    policy.save(tmp_path / "rule.json")
    assert wm.load(tmp_path / "rule.json").predict(X).tolist() == (GAINS > 0).tolist()
    site.uninstall("bands")
    with pytest.raises(wm.PluginError, match="Install the package bands"):
        wm.load(tmp_path / "rule.json")


def test_a_class_works_without_being_installed(tmp_path):
    band = example("band").Band(steps=4)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.random(400), "offered": rng.integers(0, 2, 400)})
    helped = data.age.between(0.25, 0.75)
    data["y"] = data.offered * np.where(helped, 1, -1) + rng.normal(0, 0.1, 400)
    study = wm.Study(data, outcome="y", treatment="offered", features=["age"], propensity=0.5)
    result = wm.learn(study, [wm.Constant(), band], test_size=0.25, n_jobs=1)
    assert result.selected == band
    assert np.mean(result.policy.predict(data) == helped) > 0.9

    result.policy.save(tmp_path / "rule.json")
    with pytest.raises(wm.PluginError, match=r"classes=\[\.\.\.\]"):
        wm.load(tmp_path / "rule.json")
    assert str(wm.load(tmp_path / "rule.json", classes=[band])) == str(result.policy)
