"""Streaming a Parquet log, beside scanning it and evaluating it in memory; and Dask with one worker and with two.

python benchmarks/large_logs.py [ROWS] [files] [scrambled] [dask]

The files take 26 bytes a row under TMPDIR, and the evaluation in memory about 70 bytes a row of memory.
Under 35 million rows, a tenth is small enough to be loaded whole, so that ratio compares two engines.
"""

import logging
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import timing
from pyarrow import parquet

import ope

GROUP, GROUPS_A_FILE, MEAN_LENGTH = 1_000_000, 2, 20


def write(folder, rows, scrambled=False):
    """Ragged episodes that straddle row groups and files, or whose rows are dealt out over all of them."""
    rng, folder = np.random.default_rng(0), Path(folder)
    starts = np.append(0, rng.geometric(1 / MEAN_LENGTH, rows // (MEAN_LENGTH // 2) + 1).cumsum())
    order = rng.permutation(rows) if scrambled else None
    folder.mkdir()
    for number, start in enumerate(range(0, rows, GROUP * GROUPS_A_FILE)):
        at = np.arange(start, min(start + GROUP * GROUPS_A_FILE, rows))
        at = order[at] if scrambled else at
        episode, behavior = starts.searchsorted(at, "right") - 1, rng.uniform(0.2, 0.6, len(at))
        columns = {"episode": episode, "step": at - starts[episode], "reward": rng.random(len(at))}
        columns |= {"behavior_prob": behavior, "target_prob": behavior * rng.uniform(0.97, 1.03, len(at))}
        parquet.write_table(pa.table(columns), folder / f"part-{number}.parquet", GROUP)


def seconds(job, repeats=3):
    return timing.seconds(job, repeats=repeats)[0]


def apart(job, *arguments):
    """Run in a new process, whose peak memory is the job's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def scanned(folder):
    def scan():
        for file in Path(folder).iterdir():
            for _ in parquet.ParquetFile(file).iter_batches(GROUP):
                pass

    return seconds(scan)


def loaded(folder):
    return seconds(partial(parquet.read_table, folder))


def in_memory(folder):
    return seconds(partial(ope.evaluate, ope.read_logs(folder)))


def streamed(folder, repeats=3):
    """Its times, and the peak resident memory in MB (on Linux)."""
    times = seconds(partial(ope.evaluate, folder), repeats)
    return times, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def on_dask(folder, workers):
    """The wall time, and the CPU time of the workers."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        client.run(pa.set_cpu_count, 1)  # or Arrow would decode on every core, and one worker would be two
        job = partial(ope.evaluate, dd.read_parquet(folder))
        job()
        before = sum(client.run(time.process_time).values())
        return seconds(job, 2)[0], (sum(client.run(time.process_time).values()) - before) / 2


def show(name, figures, note=""):
    print(f"{name:48}{figures[0]:8.2f}{figures[1]:8.2f}   {note}", flush=True)


def main(scratch, rows, chosen):
    large, small, scrambled = (scratch / name for name in ("large", "small", "scrambled"))
    print(f"{f'{rows:,} rows':48}{'wall':>8}{'CPU':>8}")
    apart(write, large, rows)
    if "files" in chosen:
        apart(write, small, rows // 10)
        show("one pyarrow scan, by batches, s", scan := apart(scanned, large))
        show("evaluate in memory, s", memory := apart(in_memory, large))
        times, peak = apart(streamed, large)
        show("evaluate the files, s", times, f"peak {peak:.0f} MB (goal: under 1000)")
        show("  over two scans and evaluate in memory", times / (2 * scan + memory), "(goal: at most 1.25)")
        show("  the same, scanning with read_table", times / (2 * apart(loaded, large) + memory))
        show("  over a tenth of the rows", times / apart(streamed, small)[0], "(goal: at most 12)")
    if "scrambled" in chosen:
        apart(write, scrambled, rows, True)
        times, peak = apart(streamed, scrambled, 1)
        show("evaluate the files, rows in no order, s", times, f"peak {peak:.0f} MB")
    if "dask" in chosen:
        show("Dask, one worker, s", one := on_dask(large, 1))
        show("Dask, two workers, s", two := on_dask(large, 2))
        show("  one over two", np.divide(one, two), "(goal: at least 1.6 in wall time)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000_000
        main(Path(scratch), rows, sys.argv[2:] or ["files", "scrambled", "dask"])
