"""500 cut or bit-flipped run files through `load`, `show`, `runs` and the Runs page."""

import faulthandler
import io
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np

import labctl
from labctl.cli.main import labctl as commands
from labctl.cli.shared import Outcome
from labctl.core.recorded import STREAMS
from labctl.storage import BackgroundWriter, Header, create_run
from labctl.storage.open_runs import this_writer

from .measuring import report, time_command

FILES, HANG = 500, 60
# HDF5's own structures lie mostly at the start of a file.
HEAD_BYTES = 60_000


def cut(data, rng):
    return data[: rng.randrange(len(data))]


def flipped(data, rng):
    data, reach = bytearray(data), rng.choice([min(HEAD_BYTES, len(data)), len(data)])
    for bit in rng.sample(range(8 * reach), 3):
        data[bit // 8] ^= 1 << bit % 8
    return bytes(data)


def copy_of_live_run(path, writer):
    """The bytes of a run that `writer` is writing."""
    with patch("labctl.storage.open_runs.this_writer", lambda: writer):
        log = BackgroundWriter(create_run(path, Header("sweep", {}, {}, 0), STREAMS))
        rows = np.arange(1, 50_001)
        log.append("envelope", {"unit": rows // 1000, "time": rows / 2e4, "x": rows, "y": rows})
        log.journal(0, "notice", text="It has begun.")
        while not labctl.load(path).streams["envelope"].rows:
            time.sleep(0.05)
        time.sleep(0.3)
        data = path.read_bytes()
        log.close({"status": "finished"})
    return data


def copy_of_killed_run(path):
    # No process of today was started in 1970.
    with patch("labctl.storage.open_runs.is_being_written", lambda _: True):
        return copy_of_live_run(path, [*this_writer()[:2], 0.0])


def write_damaged(finished, scratch, folder, count):
    """A killed run is only cut: its repair, which is right, would copy a flipped row unseen."""
    rng, live = random.Random(0), copy_of_live_run(scratch / "live.h5", this_writer())
    kinds = [(harm, data) for data in finished for harm in (flipped, cut, flipped)]
    kinds += [(cut, copy_of_killed_run(scratch / "killed.h5")), (flipped, live), (cut, live)]
    folder.mkdir()
    contents = {}
    for number in range(count):
        harm, data = kinds[number % len(kinds)]
        path = folder.absolute() / f"{number}-{harm.__name__}.h5"
        path.write_bytes(contents.setdefault(path, harm(data, rng)))
    return contents


def read_all(path):
    run = labctl.load(path)
    return run.journal(), run.plots(), [run.read(stream) for stream in run.streams]


def command(*words):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        commands.main(list(map(str, words)), "labctl", standalone_mode=False, obj=Outcome())


def attempt(call, *arguments):
    """Whether it was read, was refused with a message, or raised anything else."""
    try:
        call(*arguments)
    except labctl.InputError:
        return "refused"
    except Exception as error:
        return f"TRACEBACK {error!r}"
    return "read"


@contextmanager
def timed(seconds):
    """A hang inside the HDF5 library ends the benchmark, with a traceback."""
    faulthandler.dump_traceback_later(HANG, exit=True)
    start = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - start)
    faulthandler.cancel_dump_traceback_later()


def through_the_runs_page(folder, seconds):
    """Selects each file and each tab of facts. Returns the errors that are not labctl's own."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from labctl.gui.application import make_application
    from labctl.gui.background_task import BackgroundTask

    def deliver(task, value, error, deliver=BackgroundTask._deliver):
        if error and not isinstance(error, labctl.LabctlError):
            raw.append(error)
        deliver(task, value, error)

    def settle():
        application.processEvents()
        while any(task.busy for task in window.runs.findChildren(BackgroundTask)):
            time.sleep(0.002)
            application.processEvents()

    raw = []
    BackgroundTask._deliver, sys.excepthook = deliver, lambda kind, error, trace: raw.append(error)
    application, window = make_application(None)
    window.show_run(folder)
    settle()
    for row in range(listed := len(window.runs.browser.table.records)):
        with timed(seconds):
            window.runs.browser.table.selectRow(row)
            settle()
            for tab in range(window.runs.tabs.count()):
                window.runs.tabs.setCurrentIndex(tab)
                settle()
    window.session.close()
    return listed, raw


def main(options):
    with tempfile.TemporaryDirectory() as name:
        scratch, folder = Path(name), Path(name) / "damaged"
        os.environ["LABCTL_CACHE"] = os.environ["LABCTL_STATE"] = name
        scan = {"scan": {"bias": [20, 30]}, "points": 5}
        good = [
            labctl.run("sweep", points=41, seed=1, out=scratch).path,
            labctl.run("amplitude-sweep", **scan, seed=1, out=scratch).path,
        ]
        contents = write_damaged([path.read_bytes() for path in good], scratch, folder, FILES)
        calls = {"load": read_all, "show": lambda path: command("show", path, "--journal")}
        for what, call in calls.items():
            fates, seconds = Counter(), []
            for path in contents:
                with timed(seconds):
                    fates[attempt(call, path)] += 1
            is_met = fates.keys() <= {"read", "refused"}
            report(what, f"{dict(fates)}, slowest {max(seconds):.1f} s", "no traceback", is_met)
        start, fate = time.perf_counter(), attempt(command, "runs", folder)
        report("runs", f"{fate} in {time.perf_counter() - start:.0f} s", "read", fate == "read")
        listed, raw = through_the_runs_page(folder, seconds := [])
        measured = f"{listed} listed, {len(raw)} tracebacks, slowest {max(seconds):.1f} s"
        report("the Runs page", measured, "no traceback", not raw)
        print(*map(repr, raw), sep="\n", end="")
        now = {path: path.read_bytes() for path in folder.iterdir()}
        changed = sum(now.get(path) != contents.get(path) for path in now | contents)
        report("files changed, added or lost", str(changed), "0", not changed)

        cuts = [attempt(labctl.load, path) for path in contents if path.stem.endswith("cut")]
        refused = cuts.count("refused")
        report("cut files refused", f"{refused} of {len(cuts)}", "all", refused == len(cuts))
        taken = statistics.median(time_command("show", good[0])[0] for _ in range(5))
        report("`labctl show` of a good run, from its start", f"{taken:.2f} s")
