"""Start-up of the command line and of the window."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .measuring import median_times, report, time_command
from .window import use_any_display

# The `labctl` command, which says when its window has been painted with a form in it.
WATCHED = """
import time
from qtpy.QtCore import QTimer
from labctl.cli import main
from labctl.gui import application

make = application.make_application

def watched(bench_file):
    made, window = make(bench_file)

    def look():
        if window.launcher.kind and window.windowHandle().isExposed():
            timer.stop()
            window.repaint()
            print(time.time(), flush=True)
            window.close()

    timer = QTimer(window, interval=5)
    timer.timeout.connect(look)
    timer.start()
    return made, window

application.make_application = watched
main([])
"""


def main(options):
    seconds = median_times({"help": lambda: time_command("--help")}, 5)["help"]
    report("labctl --help", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)
    with tempfile.TemporaryDirectory() as folder:
        times = [_time_window(folder) for _ in range(6)][1:]
        measured = f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s"
        report("labctl, to its window with a form", measured, "2 s", max(times) <= 2)
        caches = {name: str(Path(folder) / name) for name in ("NUMBA_CACHE_DIR", "LABCTL_CACHE")}
        cold, _ = time_command("demo", cwd=folder, env=os.environ | caches)
        warm, _ = time_command("demo", cwd=folder, env=os.environ | caches)
    report("labctl demo, compiling and training", f"{cold:.0f} s", "60 s", cold <= 60)
    report("labctl demo, the second time", f"{warm:.0f} s")


def _time_window(folder):
    use_any_display()
    start, private = time.time(), os.environ | {"LABCTL_STATE": folder}
    shown = subprocess.check_output([sys.executable, "-P", "-c", WATCHED], env=private, cwd=folder)
    return float(shown) - start
