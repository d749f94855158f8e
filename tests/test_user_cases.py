"""Situations that trip people up in policy learning, each taken through the public API alone."""

import os
import re
import signal
import threading

import duckdb
import numpy as np
import pandas as pd
import pytest

import welmax as wm

STUMP = [wm.Constant(), wm.Tree(depth=1)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def trial(rng, rows, effect=lambda people: np.where(people["x"] > 0, 2.0, -2.0)):
    """A coin-flip trial. By default the treatment adds 2 where x is positive, and takes 2 elsewhere."""
    people = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    people["d"] = rng.integers(0, 2, rows)
    people["y"] = people["z"] + people["d"] * effect(people) + rng.normal(size=rows)
    return people


def study_of(people, **roles):
    return wm.Study(people, "y", "d", **{"features": ["x", "z"], "propensity": 0.5, **roles})


def by_sql(policy, people):
    with duckdb.connect() as database:
        database.register("people", people)
        return [arm for (arm,) in database.sql(f"SELECT {policy.to_sql('duckdb')} FROM people").fetchall()]


def is_near(estimate, truth):
    return abs(estimate.value - truth) < 3 * estimate.std_error < 0.5


def leaf_numbers(text):
    return sorted(int(number) for number in re.findall(r"\[(\d+)\]", text))


def test_depth_zero_gives_everyone_the_best_arm(rng):
    X, rewards = rng.normal(size=(10, 2)), rng.normal(size=(10, 3))
    rewards[:, 2] += 3
    solution = wm.solve(wm.Tree(depth=0), X, rewards)
    assert list(solution.policy.predict(X)) == [2] * 10
    assert solution.value == pytest.approx(rewards[:, 2].mean())
    assert solution.optimal


@pytest.mark.parametrize("arms", [["0", "1000", "2000"], [0, 1000, 2000], ["None", "NA", "null"]], ids=str)
def test_arm_labels_come_back_as_they_were_given(rng, tmp_path, arms):
    tier, given = rng.integers(0, 3, (2, 300))
    people = pd.DataFrame({"tier": tier, "d": [arms[arm] for arm in given], "y": 1.0 * (tier == given)})
    study = wm.Study(people, "y", "d", ["tier"], baseline=arms[0])
    policy = wm.learn(study, [wm.Tree(depth=2)], folds=2).policy
    policy.save(tmp_path / "rule.json")
    tiers = pd.DataFrame({"tier": [0, 1, 2]})
    assert list(policy.predict(tiers)) == arms
    assert list(wm.load(tmp_path / "rule.json").predict(tiers)) == arms
    assert by_sql(policy, tiers) == arms


def test_a_deep_tree_on_few_rows_has_no_empty_leaf_and_one_numbering(rng):
    X = pd.DataFrame(rng.normal(size=(25, 2)), columns=["x", "z"])
    policy = wm.solve(wm.Tree(depth=3), X, rng.normal(size=25)).policy
    leaves = policy.locate(X) + 1
    arm_by_leaf = dict(zip(leaves.tolist(), policy.predict(X).tolist(), strict=True))
    assert len(arm_by_leaf) > 4

    drawn = "\n".join(text.get_text() for text in policy.plot().texts)
    for shown in (str(policy), drawn):
        assert leaf_numbers(shown) == sorted(arm_by_leaf)
        assert {int(leaf): int(arm) for leaf, arm in re.findall(r"\[(\d+)\]\D*(\d)", shown)} == arm_by_leaf

    later = trial(rng, 1_000)
    table = wm.evaluate(policy, study_of(later)).segments
    assert table["arm"].to_dict() == arm_by_leaf
    assert table["rows"].tolist() == np.bincount(policy.locate(later)).tolist()


def test_binning_keeps_the_split_on_a_rare_flag(rng):
    X = pd.DataFrame({"noise": rng.normal(size=2_000), "flag": 0})
    X.loc[:5, "flag"] = 1
    policy = wm.solve(wm.Tree(depth=1, max_bins=4), X, np.where(X["flag"], 5.0, -1.0)).policy
    assert list(policy.predict(X)) == list(X["flag"])


def test_a_split_that_changes_no_arm_is_removed(rng):
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "z"])
    one_question = wm.solve(wm.Tree(depth=3), X, X["x"]).policy
    assert leaf_numbers(str(one_question)) == [1, 2]
    assert list(one_question.inputs) == ["x"]
    assert not wm.solve(wm.Tree(depth=3), X, X["x"].abs()).policy.inputs


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_threaded_search_and_keeps_its_best_rule(rng):
    X = rng.normal(size=(3_000, 20))
    gains = np.sign(X[:, 0]) + rng.normal(size=3_000)
    stump = wm.solve(wm.Tree(depth=1), X, gains)
    press = threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])

    def press_once_under_way(progress):
        if progress.value >= stump.value and press.ident is None:
            press.start()

    # The search would outlast the limit by far, so a Ctrl-C that is ignored shows in the status.
    try:
        solution = wm.solve(
            wm.Tree(depth=5), X, gains, n_jobs=2, time_limit=120, progress=press_once_under_way
        )
    finally:
        press.cancel()
    assert solution.status == "interrupted"
    assert not solution.optimal
    assert stump.value <= solution.value < solution.bound
    assert solution.value == pytest.approx(np.mean(gains * solution.policy.predict(X)))


def test_a_time_limit_on_a_huge_problem_gives_a_good_rule_and_its_gap(rng):
    X, rewards = rng.random((100_000, 200)), rng.normal(size=(100_000, 20))
    best = np.where(X[:, 150] > 0.5, 7, 13)
    rewards[np.arange(len(X)), best] += 1
    wm.solve(wm.Tree(depth=3), X[:30, :3], rewards[:30])  # so that no compiling falls within the limit
    solution = wm.solve(wm.Tree(depth=3), X, rewards, time_limit=8, n_jobs=1)
    assert (solution.status, solution.optimal) == ("time limit", False)
    assert solution.gap > 0
    assert solution.bound > solution.value
    assert "time limit" in str(solution)
    assert np.mean(solution.policy.predict(X) == best) > 0.95


def test_missing_incomes_are_routed_alike_everywhere(rng):
    def people():
        table = trial(rng, 300, lambda table: np.where((table["x"] > 1) | (table.index < 30), 6.0, -6.0))
        return table.assign(income=table["x"].mask(table.index < 30))

    first, later = people(), people()
    result = wm.learn(study_of(first, features=["income"], controls=["z"]), STUMP, folds=2)
    assert result.shares[1] == pytest.approx(result.policy.predict(first).mean())

    assigned = result.policy.predict(later)
    assert assigned[:30].all()
    assert by_sql(result.policy, later) == list(assigned)
    study = study_of(later, features=["income"], controls=["z"])
    assert wm.evaluate(result.policy, study).gain == wm.evaluate(assigned, study).gain


def test_hundreds_of_levels_split_by_subset_and_a_new_one_has_a_stated_route(rng):
    towns = np.array([f"town {number}" for number in range(300)])
    X = pd.DataFrame({"town": towns.repeat(3)})
    helped = X["town"].isin(rng.choice(towns, 120, replace=False))
    solution = wm.solve(wm.Tree(depth=1), X, np.where(helped, 1.0, -1.0))
    assert solution.optimal
    assert list(solution.policy.predict(X)) == list(helped)

    strangers = pd.DataFrame({"town": ["new town", None]})
    (line,) = [line for line in str(solution.policy).splitlines() if "missing" in line]
    stated = int(line[-1])
    assert list(solution.policy.predict(strangers)) == by_sql(solution.policy, strangers) == [stated] * 2


def test_a_cap_on_the_share_binds_in_the_search_and_is_reported_on_new_rows(rng):
    people = trial(rng, 1_000, lambda people: 4 + 2 * people["x"])
    result = wm.learn(study_of(people), STUMP, [wm.Budget(share=0.3)], folds=2)
    assert 0.25 < result.policy.predict(people).mean() <= 0.3
    assert result.constraints["realised"].item() == pytest.approx(0.3, abs=0.05)

    later = trial(rng, 1_000)
    realised = wm.evaluate(result.policy, study_of(later)).shares[1]
    assert realised == pytest.approx(result.policy.predict(later).mean())


def test_costs_by_customer_and_offer_count_in_the_gain_and_in_the_budget(rng):
    people = pd.DataFrame({"zone": rng.choice(["near", "far"], 1_500)})
    people["trip"] = np.where(people["zone"] == "near", 2.0, 6.0)
    people["d"] = rng.choice(["nothing", "letter", "visit"], 1_500)
    people["y"] = people["d"].map({"nothing": 0, "letter": 2, "visit": 5}) + rng.normal(size=1_500)
    study = wm.Study(people, "y", "d", ["zone"], baseline="nothing", cost={"letter": 1, "visit": "trip"})
    zones = pd.DataFrame({"zone": ["near", "far"]})

    free = wm.learn(study, STUMP, folds=2)
    assert list(free.policy.predict(zones)) == ["visit", "letter"]
    assert is_near(free.gain, np.where(people["zone"] == "near", 5 - 2, 2 - 1).mean())

    # Those two offers cost about 1.5 a head, and the visits alone about 1.
    capped = wm.learn(study, STUMP, [wm.Budget(spend=1.2)], folds=2)
    assert list(capped.policy.predict(zones)) == ["visit", "nothing"]
    assert capped.held_out_spend == pytest.approx(2 * np.mean(people["zone"] == "near"))


def test_the_smallest_leaf_is_enforced_and_every_tree_option_matters(rng):
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "z"])
    gains = rng.normal(size=200) + 20 * (X["x"] > 2)
    free = wm.solve(wm.Tree(depth=2), X, gains)
    roomy = wm.solve(wm.Tree(depth=2, min_leaf=30), X, gains)
    assert np.bincount(free.policy.locate(X)).min() < 30 <= np.bincount(roomy.policy.locate(X)).min()

    for option in ({"min_leaf": 30}, {"depth": 1}, {"max_bins": 3}, {"features": ["z"]}):
        assert wm.solve(wm.Tree(**option), X, gains).value < free.value, option


def test_a_rule_and_each_leaf_are_valued_out_of_sample(rng):
    study = study_of(trial(rng, 2_000))
    result = wm.learn(study, STUMP, test_size=0.3, folds=2)
    later = wm.evaluate(result.policy, study_of(trial(rng, 1_000)))
    assert result.gain_method == "test rows"

    for valued, rows in ((result, 600), (later, 1_000)):
        assert is_near(valued.gain, 1)
        assert valued.segments["rows"].sum() == pytest.approx(rows, abs=2)
        treated = valued.segments.set_index("arm").loc[1]
        assert treated["low"] < treated["gain"] < treated["high"]
        assert treated["gain"] == pytest.approx(2, abs=3 * treated["std_error"])

    with pytest.raises(wm.InputError, match="learned from"):
        wm.evaluate(wm.learn(study, STUMP, folds=2).policy, study)


def test_the_result_says_how_often_the_folds_rules_agree(rng):
    def agreement(people):
        result = wm.learn(study_of(people), [wm.Tree(depth=1)])
        return int(re.search(r"agree on (\d+)% of people", str(result))[1])

    assert agreement(trial(rng, 500)) > 95
    assert agreement(trial(rng, 500, lambda people: 0)) < 85


def test_a_harmful_outcome_is_minimised_and_keeps_its_sign(rng):
    people = trial(rng, 2_000)
    people["y"] = rng.random(2_000) < 0.5 + people["d"] * np.where(people["x"] > 0, -0.4, 0.1)
    study = study_of(people, minimize=True)
    result = wm.learn(study, STUMP, folds=2)
    assert list(result.policy.predict(pd.DataFrame({"x": [-1, 1]}))) == [0, 1]
    assert is_near(wm.score(study).effect(1), -0.15)
    assert is_near(result.gain, 0.2)


def test_known_odds_stay_with_their_rows_whatever_the_index(rng):
    from sklearn.dummy import DummyRegressor

    # The outcome model is blind, so only odds that match their rows remove the confounding by z.
    people = trial(rng, 4_000)
    people["odds"] = np.where(people["z"] > 0, 0.8, 0.2)
    people["d"] = (rng.random(4_000) < people["odds"]).astype(int)
    people["y"] = 2 * np.sign(people["z"]) + people["d"] * np.where(people["x"] > 0, 2, -2)
    shuffled = people.sample(frac=1, random_state=0)

    def gain(table, **settings):
        study = study_of(table, features=["x"], propensity="odds")
        return wm.learn(study, STUMP, outcome_model=DummyRegressor(), folds=2, **settings).gain

    for settings in ({}, {"test_size": 0.5}, {"selection": wm.Holdout()}):
        expected = gain(shuffled.reset_index(drop=True), **settings)
        assert is_near(expected, 1)
        assert gain(shuffled, **settings) == expected
        assert gain(shuffled.set_axis(["same"] * 4_000), **settings) == expected


def test_the_printout_the_json_and_the_sql_share_one_threshold(rng, tmp_path):
    X = pd.DataFrame({"x": 0.123456789 + 1e-9 * rng.random(200)})
    policy = wm.solve(wm.Tree(depth=1), X, X["x"] - X["x"].median()).policy
    policy.save(tmp_path / "rule.json")

    printed = float(re.search(r"x <= ([-+.e\d]+)", str(policy))[1])
    people = pd.DataFrame({"x": [*X["x"], np.nextafter(printed, 0), printed, np.nextafter(printed, 1)]})
    by_hand = list(people["x"] > printed)
    assert sum(by_hand) == 101
    assert list(policy.predict(people)) == by_hand
    assert list(wm.load(tmp_path / "rule.json").predict(people)) == by_hand
    assert by_sql(policy, people) == by_hand


def test_the_thread_count_changes_neither_the_rule_nor_the_figures(rng):
    study = study_of(trial(rng, 600, lambda people: people["x"] * people["z"]).round(1), propensity=None)
    one, *others = (wm.learn(study, folds=3, n_jobs=threads, random_state=5) for threads in (1, 2, 4))
    for other in others:
        assert str(other.policy) == str(one.policy)
        assert (other.gain, other.gain_over_constant) == (one.gain, one.gain_over_constant)
        assert other.candidates.drop(columns="seconds").equals(one.candidates.drop(columns="seconds"))


@pytest.mark.parametrize("solver", ["branch-and-bound", "milp"])
@pytest.mark.parametrize("policy_class", [wm.Tree(depth=1), wm.Linear()], ids=str)
def test_wildly_different_scales_leave_the_optimum_unchanged(rng, policy_class, solver):
    X = rng.normal(size=(30, 2))
    gains = X.sum(axis=1) + rng.normal(size=30)
    plain = wm.solve(policy_class, X, gains, solver=solver)
    scaled = wm.solve(policy_class, (X + 5) * [1e12, 1e-3], gains, solver=solver)
    assert plain.optimal
    assert scaled.optimal
    assert scaled.value == pytest.approx(plain.value)
