"""Each feature's time through the API and the command line, on a small and a large table.

python -m benchmarks.features [FEATURE ...]

The API is given a DataFrame in a warm process. The command line's time includes starting and reading the CSV.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import welmax as wm
from benchmarks.learn_speed import seconds
from benchmarks.tables import markdown

SIZES = (1_000, 100_000)
FEATURES = ["age", "income", "visits", "tenure", "region", "member"]
STUDY = f"--outcome spend --treatment offer --features {','.join(FEATURES)}"


def customers(rows, seed):
    """Mixed columns with gaps, unlike the tables that anything was tuned on."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(10, 0.7, rows).round()),
            "visits": rng.poisson(3, rows),
            "tenure": rng.exponential(5, rows).round(2),
            "region": rng.choice(list("ABCDEFG"), rows),
            "member": rng.random(rows) < 0.4,
            "sex": rng.choice(["f", "m"], rows),
        }
    )
    data["offer"] = (rng.random(rows) < 0.3 + 0.2 * data["member"]).astype(int)
    effect = (50 - data["age"]) / 10 + 3 * data["region"].isin(["A", "C"]) + (data["sex"] == "f") - 1
    return data.assign(spend=(2 * data["visits"] + data["offer"] * effect + rng.normal(0, 10, rows)).round(2))


def study(data):
    return wm.Study(data, "spend", "offer", FEATURES)


def cases(data, new):
    """By name: the call, and the command that does the same."""
    result = wm.learn(study(data))
    result.policy.save("rule.json")
    rewards, policy, learn = wm.score(study(data)).rewards, result.policy, f"learn data.csv {STUDY}"
    return {
        "read and check a study": (lambda: study("data.csv"), None),
        "score": (lambda: wm.score(study(data)), None),
        "solve a depth-2 tree": (lambda: wm.solve(wm.Tree(2, FEATURES), data, rewards), None),
        "learn": (lambda: wm.learn(study(data)), learn),
        "learn with test rows": (lambda: wm.learn(study(data), test_size=0.3), f"{learn} --test-size 0.3"),
        "learn with a budget": (lambda: wm.learn(study(data), None, wm.Budget(0.2)), f"{learn} --budget 0.2"),
        "learn with parity": (
            lambda: wm.learn(study(data), None, wm.Parity("sex", 0.01)),
            f"{learn} --constraint parity(sex,tolerance=0.01)",
        ),
        "learn with a report": (lambda: wm.learn(study(data)).report("r.html"), f"{learn} --report r.html"),
        "frontier, three budgets": (
            lambda: wm.frontier(study(data), [0.1, 0.3, 0.5]),
            f"frontier data.csv {STUDY} --shares 0.1,0.3,0.5",
        ),
        "evaluate": (lambda: wm.evaluate(policy, study(new)), "evaluate rule.json new.csv"),
        "predict or apply": (lambda: policy.predict(new), "apply rule.json new.csv --out out.csv"),
        "export SQL": (lambda: policy.to_sql("postgresql"), "export rule.json --sql postgresql"),
    }


def command(*words):
    subprocess.run(words, check=True, capture_output=True)


def main(wanted):
    program, rows = Path(sys.executable).with_name("welmax"), {}
    for size in SIZES:
        data, new = customers(size, 0), customers(size, 1)
        data.to_csv("data.csv", index=False)
        new.to_csv("new.csv", index=False)
        for name, (call, words) in cases(data, new).items():
            if wanted and name not in wanted:
                continue
            if size == SIZES[0]:
                call()  # imports and compilation
            row = rows.setdefault(name, {"Seconds": name})
            row[f"API, {size:,} rows"] = seconds(call)
            row[f"CLI, {size:,} rows"] = seconds(command, program, *words.split()) if words else ""
    print(markdown(rows.values()), end="\n\n")
    starts = {
        "import welmax": (sys.executable, "-c", "import welmax"),
        "welmax --help": (program, "--help"),
        "import sklearn.ensemble": (sys.executable, "-c", "import sklearn.ensemble"),
        "welmax demo": (program, "demo"),
    }
    best = {name: min(seconds(command, *words) for _ in range(3)) for name, words in starts.items()}
    print(markdown({"Command": f"`{name}`", "Seconds": taken} for name, taken in best.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(sys.argv[1:])
