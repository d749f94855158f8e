"""The whole of `learn` beside EconML's DRPolicyTree, and how it grows with the rows. Both use every core.

python -m benchmarks.learn_speed peer|scale
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import welmax as wm
from benchmarks.designs import DESIGNS, draw, uniform
from benchmarks.regret import study_of
from benchmarks.tables import markdown


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def learn(data, classes=None):
    wm.learn(study_of(data), classes)


def econml(data):
    from econml.policy import DRPolicyTree

    with warnings.catch_warnings(action="ignore"):
        DRPolicyTree(max_depth=2).fit(data["y"], data["d"], X=data.filter(like="x"))


def beside_the_peer():
    for warm_up in (learn, econml):
        warm_up(draw(DESIGNS["slope"], 1, 3_000))
    for rows in (10_000, 50_000):
        data = draw(DESIGNS["slope"], 0, rows)
        peer = seconds(econml, data)
        for name, classes in (("default candidates", None), ("`Tree(depth=2)` alone", [wm.Tree(depth=2)])):
            ours = seconds(learn, data, classes)
            yield {
                "Rows": rows,
                "`learn` with": name,
                "welmax, s": ours,
                "EconML, s": peer,
                "Ratio": peer / ours,
            }


def at_size(rows):
    design = replace(DESIGNS["slope"], covariates=uniform(20))
    learn(draw(design, 1, 3_000))
    taken = seconds(learn, draw(design, 0, rows))
    return {
        "Rows": rows,
        "Seconds": taken,
        "Peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def growth():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        return list(fresh.map(at_size, (100_000, 1_000_000)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["peer", "scale"])
    print(markdown(beside_the_peer() if parser.parse_args().table == "peer" else growth()))
