"""Opening and zooming a 2 GB run, and listing a folder of 10,000, with the files in the cache."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import labctl
from labctl.core.recorded import STREAMS
from labctl.storage import BackgroundWriter, Header, create_run

from .measuring import report, time_command

BLOCKS, SAMPLES, RATE = 1000, 1_000_000, 2e6
RUNS, ZOOMS = 10_000, 200


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LABCTL_CACHE"] = folder
        long_run(Path(folder) / "long.h5")
        many_runs(Path(folder) / "runs")


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def long_run(path):
    rng, rows = np.random.default_rng(0), SAMPLES // 100
    counts, volts = rng.integers(-9999, 9999, SAMPLES, np.int16), rng.random(rows, np.float32)
    header = Header("benchmark", {}, {}, 0, setup_values={"sample_rate": RATE})
    log = BackgroundWriter(create_run(path, header, STREAMS))
    for n in range(BLOCKS):
        log.has_room(60)
        log.append("raw", {"counts": counts})
        when = {"unit": np.full(rows, n, "i4"), "time": (n * rows + np.arange(rows)) * 100 / RATE}
        log.append("envelope", when | {"x": volts, "y": volts})
    log.close({"status": "finished"})
    # A file that has just been written would be spared its examination.
    os.utime(path, (0, 0))

    def opened():
        run = labctl.load(path)
        return run.plots(), run.view("raw"), run.view("envelope")

    size, taken = path.stat().st_size / 1e9, timed(opened)
    report(f"open {size:.1f} GB, and view all of it", f"{1e3 * taken:.0f} ms", "1 s", taken < 1)
    run, length = labctl.load(path), BLOCKS * SAMPLES / RATE
    for stream in ("raw", "envelope"):
        spans = np.geomspace(1e-3, length, ZOOMS)
        ranges = zip(starts := rng.random(ZOOMS) * (length - spans), starts + spans, strict=True)
        times = [1e3 * timed(run.view, stream, None, *ends) for ends in ranges]
        measured = f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
        report(f"zoom {stream}, 1 ms to {length:.0f} s", measured, "100 ms", max(times) < 100)
    path.unlink()


def many_runs(folder):
    """Copies of one run without rows, since only its attributes are read."""
    header = Header("sweep", {"points": 401}, {}, 0, sample="A1", note="After baking. " * 5)
    first = create_run(folder / "0.h5", header, {"units": STREAMS["units"]})
    BackgroundWriter(first).close({"status": "finished"})
    for n in range(1, RUNS):
        shutil.copyfile(first, folder / f"{n}.h5")
    report(f"index {RUNS:,} runs, once", f"{timed(labctl.list_runs, folder):.1f} s")
    assert len(labctl.list_runs(folder, "baking a1")) == RUNS
    taken = statistics.median(timed(labctl.list_runs, folder, "baking a1") for _ in range(5))
    report("list and search them", f"{1e3 * taken:.0f} ms", "1 s", taken < 1)
    taken = statistics.median(time_command("runs", folder)[0] for _ in range(5))
    report("the same as `labctl runs`, from its start", f"{taken:.2f} s", "1 s", taken < 1)
