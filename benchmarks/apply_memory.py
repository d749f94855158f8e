"""Peak memory and time of `welmax apply` as the file grows. It needs about 1 GB of temporary disk."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import welmax as wm

BLOCK = 100_000
SIZES = (1_000_000, 3_000_000, 10_000_000)


def people() -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{row:08d}" for row in range(BLOCK)],
            "age": random.integers(18, 80, BLOCK),
            "income": random.lognormal(10, 1, BLOCK).round(2),
            "region": random.choice(["North", "South", "East", "West"], BLOCK),
            "visits": random.poisson(3, BLOCK),
        }
    )


def write(block: pd.DataFrame, rows: int, path: Path) -> None:
    if path.suffix == ".csv":
        header, body = block.to_csv(index=False).split("\n", 1)
        with path.open("w") as file:
            file.writelines([header, "\n", *[body] * (rows // BLOCK)])
    else:
        pq.write_table(pa.concat_tables([pa.table(block)] * (rows // BLOCK)), path)


def measure(*arguments: str | Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak resident megabytes on Linux."""
    start = time.perf_counter()
    command = [sys.executable, "-c", "from welmax.cli import main; main()", *arguments]
    # A child's recorded peak starts from its parent's, so a small process stands between.
    report = "import os, subprocess, sys; _, s, u = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0); "
    report += "print(u.ru_utime + u.ru_stime, u.ru_maxrss / 1024); sys.exit(bool(s))"
    done = subprocess.run(
        [sys.executable, "-c", report, *command], capture_output=True, text=True, check=True
    )
    cpu, peak = map(float, done.stdout.split()[-2:])
    return time.perf_counter() - start, cpu, peak


def main() -> None:
    block = people()
    gains = np.where(
        (block["age"] > 45) & (block["region"] != "East") & (block["income"] > 20_000), 1.0, -1.0
    )
    policy = wm.solve(wm.Cells(features=["age", "income", "region"], bins=2), block, gains).policy
    print("| Format | Rows | Seconds | CPU seconds | Peak MB |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy.save(folder / "rule.json")
        for kind in ("csv", "parquet"):
            for rows in SIZES:
                source = folder / f"in.{kind}"
                write(block, rows, source)
                seconds, cpu, peak = measure(
                    "apply", folder / "rule.json", source, "--out", folder / f"out.{kind}"
                )
                print(f"| {kind} | {rows:,} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
