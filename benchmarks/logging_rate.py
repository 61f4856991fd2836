"""Logging raw samples in blocks of 100,000, against a bare file."""

import tempfile
from pathlib import Path

import numpy as np

from labctl.core.recorded import STREAMS
from labctl.storage import Header, RunLog, create_run

from .measuring import median_times, report

BLOCKS = 1000


def main(options):
    block = np.random.default_rng(0).integers(-20_000, 20_000, 100_000, dtype=np.int16)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run"

        def run_file():
            log = RunLog(create_run(path, Header("benchmark", {}, {}, 0), {"raw": STREAMS["raw"]}))
            for _ in range(BLOCKS):
                log.has_room(10)
                log.append("raw", {"counts": block})
            log.close({"status": "finished"})
            path.unlink()

        def bare_file():
            with path.open("wb", buffering=0) as file:
                for _ in range(BLOCKS):
                    file.write(block)
            path.unlink()

        times = median_times({"run": run_file, "bare": bare_file}, 5)
    ours, bare = (BLOCKS * len(block) / times[name] / 1e6 for name in ("run", "bare"))
    report("crash-safe run file", f"{ours:,.0f} and {bare:,.0f} MS/s: {ours / bare:.2f}x")
