"""Timing and printing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager


def median_times(jobs, rounds):
    """The jobs take turns, so that a noisy moment hits them all alike.

    Each runs once untimed before its turn: otherwise it would pay for the cache that the last
    one emptied, and the shortest job would pay the largest share.
    """
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def time_command(*arguments, **options):
    start = time.perf_counter()
    command = [sys.executable, "-P", "-m", "labctl", *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return time.perf_counter() - start, done.stdout


@contextmanager
def emulated_bench(folder):
    """The path of a bench file whose emulators have a process of their own."""
    path = folder / "emulated.toml"
    command = [sys.executable, "-P", "-m", "labctl", "bench", "emulate", "--out", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            yield path
        finally:
            server.terminate()


def report(what, measured, target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"  {what:52} {measured:44} {target:16} {verdict}".rstrip(), flush=True)
