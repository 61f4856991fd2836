"""Timing and printing, shared by the benchmarks."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil


def median_times(jobs, rounds, clock=time.perf_counter):
    """The jobs take turns, so that a noisy moment hits them all alike.

    Each runs once untimed before its turn: otherwise it would pay for the cache that the last
    one emptied, and the shortest job would pay the largest share.
    """
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            start = clock()
            job()
            times[name].append(clock() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def time_command(*arguments, **options):
    start = time.perf_counter()
    command = [sys.executable, "-P", "-m", "labctl", *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return time.perf_counter() - start, done.stdout


class Watched(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of all its processes together."""
    status: int
    printed: str
    told: str


def watch_command(*arguments, **options):
    return watch([sys.executable, "-P", "-m", "labctl", *map(str, arguments)], **options)


def watch(command, most_seconds=3600, most_megabytes=16_000, **options):
    """Past either cap, it is killed."""
    with TemporaryFile("w+", encoding="utf-8") as out, TemporaryFile("w+", encoding="utf-8") as err:
        start, peak = time.perf_counter(), 0
        with psutil.Popen(command, stdout=out, stderr=err, **options) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, megabytes_of(process))
                    if peak > most_megabytes or time.perf_counter() - start > most_seconds:
                        process.kill()
                    process.wait(0.05)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        return Watched(seconds, peak, process.returncode, out.read(), err.read())


def megabytes_of(process):
    return sum(each.memory_info().rss for each in (process, *process.children(True))) / 1e6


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
