"""Reading and evaluating a file, beside pandas reading it: python benchmarks/reading.py [ROWS]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import seconds

import ope


def logs(rows):
    rng = np.random.default_rng(0)
    episode, step = np.divmod(np.arange(rows), 20)
    behavior = rng.uniform(0.45, 0.55, rows)
    target = behavior * rng.uniform(0.9, 1.1, rows)
    log = pd.DataFrame({"episode": episode, "step": step, "reward": rng.normal(size=rows)})
    log = log.assign(behavior_prob=behavior, target_prob=target)
    yield "full precision.csv", log
    yield "two decimals.csv", log.round(2)
    yield "text ids.csv", log.assign(episode="user-" + log["episode"].astype("str"))
    yield "ten unused columns.csv", log.assign(**{f"x{index}": behavior.round(3) for index in range(10)})
    yield "log.parquet", log


if __name__ == "__main__":
    print(f"{'':24}{'pandas, s':>10}{'evaluate, s':>13}{'ratio':>7}{'CPU ratio':>11}{'read_logs, s':>14}")
    for name, log in logs(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, name)
            ope.write_logs(log, file)
            readers = pd.read_csv if file.suffix == ".csv" else pd.read_parquet, ope.evaluate, ope.read_logs
            theirs, ours, reading = seconds(*(partial(read, file) for read in readers))
        wall, cpu = ours / theirs
        print(f"{name:24}{theirs[0]:10.2f}{ours[0]:13.2f}{wall:7.2f}{cpu:11.2f}{reading[0]:14.2f}", flush=True)
