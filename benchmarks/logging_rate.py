"""Logging blocks and scalar points, beside QCoDeS, PyMeasure and a bare file."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import ClassVar

import numpy as np

import labctl
from labctl.core.recorded import STREAMS
from labctl.storage import BackgroundWriter, Header, create_run

from .measuring import median_times, report

BLOCKS = 200


class Point(labctl.Row):
    table: ClassVar[str] = "points"
    x: labctl.Volts
    y: labctl.Volts


class Scalars(labctl.Experiment):
    tables = (Point,)
    count: int

    def analyse(self, recording):
        for n in range(self.count):
            yield Point(x=0.1 * n, y=0.37 * n)


def blocks(folder):
    import qcodes.dataset as qc

    block = np.random.default_rng(0).integers(-20_000, 20_000, 100_000, dtype=np.int16)
    path = folder / "run"
    qc.initialise_or_create_database_at(folder / "qcodes.db")
    measurement = qc.Measurement(qc.load_or_create_experiment("benchmark", "sample"))
    measurement.register_custom_parameter("counts", paramtype="array")
    # As often as labctl commits.
    measurement.write_period = 0.25

    def run_file():
        log = BackgroundWriter(
            create_run(path, Header("benchmark", {}, {}, 0), {"raw": STREAMS["raw"]})
        )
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

    def qcodes():
        with contextlib.redirect_stdout(io.StringIO()), measurement.run() as saver:
            for _ in range(BLOCKS):
                saver.add_result(("counts", block))

    times = median_times({"labctl": run_file, "a bare file": bare_file, "QCoDeS": qcodes}, 5)
    ours = times.pop("labctl")
    report("Blocks of 100,000 samples", f"{BLOCKS * len(block) / ours / 1e6:,.0f} MS/s")
    for name, taken in times.items():
        target = ("20", taken >= 20 * ours) if name == "QCoDeS" else ()
        report(f"  {name}", f"{taken / ours:.2f} times as long", *target)


def scalars(folder, count):
    from pymeasure.experiment import Procedure, Results, Worker, unique_filename

    class Peer(Procedure):
        DATA_COLUMNS: ClassVar = ["x", "y"]

        def execute(self):
            for n in range(count):
                self.emit("results", {"x": 0.1 * n, "y": 0.37 * n})

    def pymeasure():
        worker = Worker(Results(Peer(), unique_filename(folder)))
        worker.start()
        worker.join(600)

    jobs = {"labctl": lambda: labctl.run(Scalars, count=count, out=folder), "peer": pymeasure}
    times = median_times(jobs, 3)
    ours, ratio = times["labctl"] / count, times["peer"] / times["labctl"]
    measured = f"{ours * 1e6:.1f} us each; PyMeasure {ratio:.1f} times as long"
    report(f"{count:,} scalar points, engine to disk", measured, "2", ratio >= 2)


def main(options):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        blocks(Path(folder))
        for count in (1000, 30_000, 300_000):
            scalars(Path(folder), count)
