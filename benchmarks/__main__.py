"""Runs the benchmarks named on the command line, or all of them."""

import argparse
import platform
import subprocess
import sys
from importlib import import_module

import psutil

NAMES = (
    "demodulation",
    "logging_rate",
    "experiments",
    "endurance",
    "refusals",
    "browsing",
    "damaged_files",
    "fits",
    "random_beams",
    "guard",
    "defaults",
    "card_load",
    "extraction",
    "reservoir",
    "readouts",
    "design",
    "selection",
    "yields",
    "kills",
    "stopping",
    "start_up",
    "window",
    "fuzzing",
)

parser = argparse.ArgumentParser(prog="python start.py benchmark")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
parser.add_argument("--minutes", type=float, default=10, help="for `window`, and each parser")
parser.add_argument("--only", nargs="+", metavar="EXPERIMENT", help="for `experiments`")
parser.add_argument("--beams", type=int, help="fewer beams for `guard` and `defaults`")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()}")

if len(options.names) == 1:
    module = import_module(f".{options.names[0]}", __package__)
    print(f"\n{module.__doc__}", flush=True)
    module.main(options)
else:
    print(f"{platform.platform()}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    # A process each, so that none inherits another's memory or warm caches.
    for name in options.names or NAMES:
        command = [sys.executable, "-u", "-m", __package__, name, f"--minutes={options.minutes}"]
        subprocess.run(command, check=True)
