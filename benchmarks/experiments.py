"""Every experiment at three sizes: from the command line with start-up, and warm from Python.

On a bench, the peer is the drive's own duration. On a file, it is a script with the usual
libraries. `extraction`, `readouts` and `selection` have the peers of the rest.
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import labctl
from labctl.engine import experiment_names

from . import scripts
from .inputs import SETTINGS
from .measuring import report, watch, watch_command

# One for each family of compiled kernels.
COMPILING = ("sweep", "accelerometer-test", "dynamics", "tune-reservoir")


def from_command_line(name, settings, **options):
    words = [f"--{key}={value}" for key, value in settings.items()]
    done = watch_command("run", name, *words, "--seed=7", "--json", **options)
    assert done.status == 0, done.told
    Path(json.loads(done.printed)["file"]).unlink()
    return done


def from_python(bench, name, settings):
    start = time.perf_counter()
    run = bench.run(name, **settings, seed=7)
    run.path.unlink()
    return time.perf_counter() - start, run.results.get("bench_time")


def as_text(done, seconds):
    return f"{done.seconds:5.1f} s, {done.megabytes:5.0f} MB; Python {seconds:6.2f} s"


def against_a_script(bench, name, settings, ours, seconds, first):
    if alike := scripts.ALIKE.get(name):
        ours = from_command_line(name, settings | alike)
        seconds, _ = from_python(bench, name, settings | alike)
        report("  with only the script's model", as_text(ours, seconds))
    libraries, script = scripts.SCRIPTS[name]
    done = watch([sys.executable, "-P", scripts.__file__, name, json.dumps(settings)])
    assert done.status == 0, done.told
    if first:
        script(**settings)
    start = time.perf_counter()
    script(**settings)
    warm = time.perf_counter() - start
    ratios = done.seconds / ours.seconds, warm / seconds
    measured = as_text(done, warm)
    report(
        f"  a script with {libraries}",
        measured,
        "{:.1f}x; {:.1f}x".format(*ratios),
        min(ratios) >= 2,
    )


def one_experiment(bench, name):
    make, costs = SETTINGS[name], []
    for size in (0.1, 1, 10) if make else (1,):
        settings = make(size) if make else {}
        if not costs:
            from_python(bench, name, settings)
        done, (seconds, played) = (
            from_command_line(name, settings),
            from_python(bench, name, settings),
        )
        measured = as_text(done, seconds)
        pace = f", {played / seconds:.1f}x real time" if played else ""
        costs.append((seconds, done.megabytes))
        growth = (
            max(now / before for now, before in zip(costs[-1], costs[-2], strict=True))
            if size == 10
            else 0
        )
        report(
            f"{name} x{size}",
            measured + pace,
            *((f"grows {growth:.1f}x", growth < 12) if growth else ()),
        )
        if name in scripts.SCRIPTS:
            against_a_script(bench, name, settings, done, seconds, first=size < 1)
        if name in COMPILING and size < 1:
            with tempfile.TemporaryDirectory() as empty:
                cold = from_command_line(
                    name, settings, env=os.environ | {"NUMBA_CACHE_DIR": empty}
                )
            report(
                "  the very first time, compiling",
                f"{cold.seconds:5.1f} s, {cold.megabytes:5.0f} MB",
            )


def main(options):
    names = options.only or experiment_names()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        labctl.Bench(listener=lambda _: None) as bench,
    ):
        for name in names:
            one_experiment(bench, name)
