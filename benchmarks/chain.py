"""The whole simulated chain, from synthesis to the closed file, against the wall clock."""

import json
import tempfile
import time

import labctl

from .measuring import report, time_command

JOBS = [
    ("sweep", {"points": 801}),
    ("digits", {"count": 100}),
    ("digits", {"count": 1000}),
    ("digits", {"count": 300, "raw": True}),
]


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        with labctl.Bench() as bench:
            bench.run("digits", count=20, out=folder)
            bench.run("sweep", points=20, out=folder)
            for name, settings in JOBS:
                start = time.perf_counter()
                run = bench.run(name, out=folder, **settings)
                _report(f"Python: {name} {settings}", run.results, time.perf_counter() - start)
            bench.run("accelerometer-test", parts=1, out=folder)
            start = time.perf_counter()
            bench.run("accelerometer-test", parts=2000, out=folder)
            each = (time.perf_counter() - start) / 2000
            report("Python: accelerometer-test, 2,000 parts", f"{each * 1e3:.1f} ms a part")
        seconds, printed = time_command("run", "digits", "--out", folder, "--json")
        _report("command line with start-up: digits", json.loads(printed)["results"], seconds)


def _report(what, results, seconds):
    ratio = results["bench_time"] / seconds
    measured = f"{results['bench_time']:.0f} s of drive in {seconds:.1f} s: {ratio:.1f}x"
    report(what, measured, "10x", ratio >= 10)
