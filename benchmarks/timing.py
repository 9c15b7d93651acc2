"""The stopwatch that the benchmarks share."""

import time

import numpy as np


def seconds(*jobs, repeats=5):
    """Each job's least wall and CPU time. They take turns, so that noise falls on all alike."""
    times = np.zeros((repeats, len(jobs), 2))
    for repeat, index in np.ndindex(repeats, len(jobs)):
        start = time.perf_counter(), time.process_time()
        jobs[index]()
        times[repeat, index] = np.subtract((time.perf_counter(), time.process_time()), start)
    return times.min(axis=0)
