"""Threads, parts, stops and reports."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import welmax as wm
from tests.trees.brute_force import draw_rewards, draw_table
from welmax_policies.tree import branch_and_bound
from welmax_policies.tree.branch_and_bound import BranchAndBound
from welmax_solvers.trees import search, solve

BUDGET = wm.Budget(share=0.3)


def noise(rows, features, arms=2):
    rng = np.random.default_rng(0)
    return rng.random((rows, features)), rng.normal(size=(rows, arms))


def problem_of(X, rewards, **control):
    features = wm.Features(X, tuple(map(wm.Column, range(X.shape[1]))))
    gains, weights = (rewards - rewards[:, :1]) / len(X), np.full(len(X), 1 / len(X))
    return wm.Problem(
        features, gains, weights, np.zeros((0, *gains.shape)), np.zeros(0), wm.Control(**control)
    )


@pytest.mark.parametrize(
    ("depth", "rows", "constraints"),
    [(2, 200, ()), (3, 80, ()), (4, 20, ()), (2, 200, BUDGET), (3, 25, BUDGET)],
)
def test_the_rule_is_the_same_on_any_number_of_threads(method, monkeypatch, depth, rows, constraints):
    monkeypatch.setattr(search, "_WORK_PER_THREAD", 1)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        table, rewards = draw_table(rng, rows, 3), np.sign(draw_rewards(rng, rows))  # many ties
        table["twin"] = table["a"]
        one, many = (wm.solve(wm.Tree(depth), table, rewards, None, constraints, n_jobs=n) for n in (1, 4))
        assert one.optimal
        assert one.policy.rule == many.policy.rule


@pytest.mark.parametrize("depth", [2, 3])
def test_the_parts_of_a_search_hold_its_best_rule(method, monkeypatch, depth):
    monkeypatch.setattr(branch_and_bound, "_WORTH_SHARING", 0)
    tree, problem = wm.Tree(depth), problem_of(*noise(150, 5))
    whole, parts = BranchAndBound().solve(tree, problem), BranchAndBound().parts(tree, problem, 3)
    answers = [pickle.loads(pickle.dumps(part)).solve(tree, problem) for part in parts]
    assert len(answers) == 3
    assert max((answer.rule for answer in answers), key=problem.value) == whole.rule
    assert max(answer.bound for answer in answers) == whole.bound


@pytest.mark.parametrize(("depth", "loaded"), [(2, False), (3, False), (4, False), (2, True), (3, True)])
def test_a_stop_after_any_report_keeps_the_best_rule_and_a_true_bound(method, depth, loaded):
    tree, problem = wm.Tree(depth), problem_of(*noise({2: 400, 3: 50, 4: 24}[depth], 3))
    if loaded:
        problem = replace(
            problem, loads=np.array([problem.weights[:, None] * [0, 1]]), limits=np.array([0.2001])
        )
    optimum = problem.value(BranchAndBound().solve(tree, problem).rule)
    for reports in 1, 2, 3, 5, 9:
        values, bounds = [], []

        def listen(rule, bound, reports=reports, values=values, bounds=bounds):
            values += [problem.value(rule)] if rule else []
            bounds.append(bound)
            if len(bounds) == reports:
                control.interrupt.set()  # noqa: B023
                control.flag[0] = 1  # noqa: B023

        control = wm.Control(listener=listen)
        answer = BranchAndBound().solve(tree, replace(problem, control=control))
        assert problem.feasible(answer.rule)
        assert problem.value(answer.rule) >= max(values, default=0) - 1e-12
        assert min([answer.bound, *bounds]) >= optimum
        assert answer.finished == (len(bounds) < reports)


@pytest.mark.parametrize(("depth", "constraints"), [(5, ()), (4, BUDGET)])
def test_a_time_limit_gives_a_good_rule_with_its_gap(depth, constraints):
    X, rewards = noise(3000, 8)
    rewards[:, 1] += np.sign((X[:, 0] - 0.5) * (X[:, 1] - 0.5))
    shallow = wm.solve(wm.Tree(2), X, rewards, constraints=constraints)
    wm.solve(wm.Tree(3), X[:50], rewards[:50], constraints=constraints)
    solution = wm.solve(wm.Tree(depth), X, rewards, constraints=constraints, time_limit=1)
    assert solution.status == "time limit"
    assert solution.bound > solution.value >= shallow.value


def test_no_time_at_all_claims_nothing():
    X, rewards = noise(100, 3)
    solution = wm.solve(wm.Tree(2), X, rewards, time_limit=0)
    assert solution.status == "time limit"
    assert solution.bound >= wm.solve(wm.Tree(2), X, rewards).value


def test_a_search_of_hours_says_so_and_names_the_settings(monkeypatch):
    monkeypatch.setattr(solve, "_PATIENCE", 0)

    def listen(rule, bound):
        problem.control.flag[0] = bool(problem.control.said)

    problem = problem_of(*noise(2000, 10), listener=listen)
    BranchAndBound().solve(wm.Tree(6), problem)
    (message,) = problem.control.said
    assert "depth" in message
    assert "max_bins" in message
