"""Start-up from the command line."""

import os
import tempfile
from pathlib import Path

from .measuring import median_times, report, time_command


def main(options):
    seconds = median_times({"help": lambda: time_command("--help")}, 5)["help"]
    report("labctl --help", f"{seconds:.2f} s", "0.5 s", seconds <= 0.5)
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: str(Path(folder) / name) for name in ("NUMBA_CACHE_DIR", "LABCTL_CACHE")}
        cold, _ = time_command("demo", cwd=folder, env=os.environ | caches)
        warm, _ = time_command("demo", cwd=folder, env=os.environ | caches)
    report("labctl demo, compiling and training", f"{cold:.0f} s", "60 s", cold <= 60)
    report("labctl demo, the second time", f"{warm:.0f} s")
