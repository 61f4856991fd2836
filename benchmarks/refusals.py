"""Input past each stated limit, from the command line, under caps of 20 s and 1.5 GB."""

import contextlib
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
from scipy.io import savemat

from .measuring import report, watch_command

PLAN = """
import itertools
from labctl import *

class Endless(Experiment):
    def plan(self):
        {}
"""


def text(name, content):
    Path(name).write_text(content, "utf-8")
    return name


def sparse(name, size):
    with Path(name).open("wb") as file:
        file.write(b"1,2\n" * 200)
        file.truncate(size)
    return name


def packed():
    with (
        zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("sheet.xml", "w", force_zip64=True) as member,
    ):
        for _ in range(210):
            member.write(bytes(10_000_000))
    return "packed.xlsx"


def declared_huge():
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (10**11,), "f8", chunks=(1024,))
    return "huge.h5"


def nested():
    tree = {"x": np.arange(3.0)}
    for _ in range(40):
        tree = {"inner": tree}
    savemat("deep.mat", tree)
    return "deep.mat"


def table(name, rows, columns):
    values = np.random.default_rng(0).random((rows, columns))
    np.savetxt(
        name, values, "%.3f", ",", header=",".join(f"v{n}" for n in range(columns)), comments=""
    )
    return name


def cases():
    yield (
        "A plan without end",
        "run",
        text("endless.py", PLAN.format("return itertools.repeat(Wait(0))")),
    )
    yield (
        "A drive of a day",
        "run",
        text("day.py", PLAN.format("yield Play(tone(189e3, 0.1, 86400))")),
    )
    yield "A bench file of 5 MB", "run", "sweep", "--bench", text("big.toml", "#" * 5_000_000)
    yield (
        "A bench file nested 10,000 deep",
        "run",
        "sweep",
        "--bench",
        text("deep.toml", "a = " + "[" * 10_000),
    )
    yield (
        "A plan of 5,000 runs",
        "queue",
        text("plan.toml", '[[run]]\nexperiment = "sweep"\n' * 5000),
    )
    yield (
        "A scan of 10^12 points",
        "run",
        "sweep",
        "--scan=vac=0.1:0.2:1000000",
        "--scan=bias=1:2:1000000",
    )
    yield "A sweep of 10^9 points", "run", "sweep", "--points", 10**9
    yield "A note of 20,000 characters", "run", "sweep", "--note", "n" * 20_000
    yield "A lot of 10^6 parts", "run", "accelerometer-test", "--parts", 10**6
    yield "10^6 reservoir nodes", "run", "reservoir", "--task=narma10", "--nodes", 10**6
    yield "A text of 1.1 GB", "inspect", sparse("long.csv", 1_100_000_000)
    yield "A file of 4.1 GB", "inspect", sparse("long.tdms", 4_100_000_000)
    yield "A spreadsheet that unpacks to 2.1 GB", "inspect", packed()
    yield "An array of 10^11 values", "inspect", declared_huge()
    yield "30,000 columns", "inspect", table("wide.csv", 3, 30_000)
    yield "Structures nested 40 deep", "inspect", nested()
    yield (
        "6,000 candidate variables",
        "run",
        "select-variables",
        "--file",
        table("many.csv", 60, 6000),
        "--target=v0",
    )
    yield (
        "99 design inputs",
        "run",
        "optimize-design",
        "--file",
        table("inputs.csv", 200, 100),
        "--maximize=v0",
    )
    yield (
        "A formula nested 400 deep",
        "run",
        "process-window",
        "--features",
        "(" * 400 + "w" + ")" * 400,
    )


def main(options):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for what, *arguments in cases():
            done = watch_command(*arguments, most_seconds=20, most_megabytes=1500)
            measured = f"{done.seconds:.1f} s, {done.megabytes:.0f} MB"
            report(what, measured, "refused", done.status == 2)
            print("   ", done.told.strip().rpartition("\n")[2][:150])
