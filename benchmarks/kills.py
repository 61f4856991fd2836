"""200 kills of either process at random moments, on the emulators in real time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil

import labctl
from labctl_sim.emulators.emulation import Emulation

from .measuring import report

KILLS = 200
FRONT = """
import sys, labctl
from contextlib import suppress
with labctl.Bench(sys.argv[1], lambda event: None) as bench, suppress(labctl.LabctlError):
    bench.opened.result()
    job = bench.start("sweep", points=40, direction="up", vdc=6, realtime=True, out=sys.argv[2])
    print(bench.worker_pid, flush=True)
    job.wait()
"""
# From the check of the plan, through the ramps and the stream, to the closed file.
LONGEST_RUN = 3.0


def main(options):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, Emulation() as emulation:
        os.environ["LABCTL_STATE"] = folder
        (bench := Path(folder) / "bench.toml").write_text(emulation.text, "utf-8")
        trials = [
            _trial(emulation, bench, Path(folder) / f"{n}.h5", rng.uniform(0, LONGEST_RUN), n % 2)
            for n in range(KILLS)
        ]
    opens, safe, missing, delay = np.array(trials, float).T
    files, live = np.isfinite(opens), np.isfinite(delay)
    report(
        "files that plain h5py opens",
        f"{opens[files].sum():.0f} of {files.sum()}",
        "all",
        opens[files].all(),
    )
    report("ends with every output off", f"{safe.sum():.0f} of {KILLS}", "all", safe.all())
    worst = np.nanmax(missing)
    report("data missing, at worst", f"{worst:.2f} s", "1 s", worst <= 1)
    for n, victim in enumerate(("front", "worker")):
        found = delay[n::2][live[n::2]]
        text = f"median {np.median(found):.2f} s, worst {found.max():.2f} s, of {len(found)}"
        report(f"outputs start down, {victim} killed", text, "2 s", found.max() <= 2)


def _trial(emulation, bench, path, moment, kill_worker):
    emulation.history.clear()
    command = [sys.executable, "-c", FRONT, bench, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as front:
        worker = psutil.Process(int(front.stdout.readline()))
        victim = worker if kill_worker else psutil.Process(front.pid)
        time.sleep(moment)
        with emulation.present():
            on = {"bias": emulation.world.bias_source, "daq": emulation.card.peak}
            streamed = stream.moved / 2e6 if (stream := emulation.card.playing()) else None
            killed_at = time.time()
            if victim.is_running():
                victim.kill()
    while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.02)
    with emulation.present():
        safe = not (emulation.world.bias_source or emulation.card.peak)
    later = [change for change in emulation.history if change.wall > killed_at]
    delays = [
        next(
            (
                c.wall
                for c in later
                if c.role == role and c.level < 0.9 * level * (role == "bias") + 1e-9
            ),
            np.inf,
        )
        for role, level in on.items()
        if level
    ]
    opens, missing = _inspect(path, streamed) if path.exists() else (np.nan, np.nan)
    return opens, safe, missing, min(max(delays) - killed_at, 99) if delays else np.nan


def _inspect(path, streamed):
    try:
        with h5py.File(path) as file:
            lengths = {len(column) for column in file["data/envelope"].values()}
            whole = len(lengths) == 1 and file.attrs["status"] in ("interrupted", "finished")
    except OSError:
        return False, np.nan
    seconds = labctl.load(path).streams["envelope"].rows / 2e4
    return whole, np.nan if streamed is None else streamed - seconds
