"""Writes a sample of each kind of stored file, for a new format version: version_N.zip.

A released version's samples are never made again. All their data is simulated.
"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import labctl
from labctl.bench.config.bench_file import template_text
from labctl.storage.layout import FORMAT_VERSION

PLAN = """\
bench = "bench.toml"

[every]
sample = "A1"

[[run]]
experiment = "identify"

[[run]]
experiment = "ringdown"
carry = true
scan.pressure = ["50 Pa", "200 Pa"]
"""
SWEEP = {"points": 21, "vac": 0.1, "direction": "up", "dwell": 0.012}

ANSWERS = {
    "address": "GPIB0::5::INSTR",
    "port": "COM4",
    "unit": "Torr",
    "full_scale": "10 Torr",
    "resonance": "189.1 kHz",
    "q": "1500",
    "drive": "2 V",
    "bias": "40 V",
    "response": "4 V",
    "total": "41 V",
    "readout_noise": "10 mV",
}


def filled_in(form):
    """With every instrument and both set-ups."""
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", form)
    text = text.replace('pressure = ["?", "?"]', 'pressure = ["1 Pa", "1 kPa"]')
    text = text.replace('["?", "?"]', '["20 degC", "60 degC"]')
    return re.sub(r'(\w+) = "\?"', lambda key: f'{key[1]} = "{ANSWERS.get(key[1], 1)}"', text)


def write_files():
    Path("bench.toml").write_text(template_text(), "utf-8")
    Path("real.toml").write_text(filled_in(template_text("real")), "utf-8")
    Path("plan.toml").write_text(PLAN, "utf-8")
    labctl.RunQueue(Path("queue.json")).add("sweep", {"vac": "0.1 V"})
    x, y = np.random.default_rng(1).uniform(-1, 1, (2, 200)).round(3)
    table = pd.DataFrame({"x": x, "y": y, "kind": np.where(x * y > 0, "like", "unlike")})
    table.to_csv("table.csv", index=False)


def write_runs(bench):
    def run(name, experiment, **settings):
        return bench.run(experiment, out=f"{name}.h5", seed=1, **settings)

    run("sweep", "sweep", **SWEEP, sample="Träger 1", note="After baking.")
    run("scan", "sweep", **SWEEP, scan={"vdc": [29.8, 30]})
    run("twin", "identify")
    run("readout", "reservoir", file="table.csv", task="table", target="kind", nodes=20)
    run("calibration", "calibrate-readout", parts=2)
    run("extractor", "train-extractor")
    run("network", "train-extractor", method="mdn", parts=500, steps=100)
    for name in ("extractor", "network"):
        run(f"lot_by_{name}", "accelerometer-test", parts=3, extractor=f"{name}.h5")
    job = bench.start("sweep", **SWEEP | {"dwell": 0.03}, out="aborted.h5", seed=1, realtime=True)
    job.started.result()
    while labctl.load(job.path).streams["points"].rows < 3:
        pass
    job.abort()
    assert job.wait().status == "aborted"


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(f"version_{FORMAT_VERSION}.zip")
    assert not target.exists(), f"{target.name} is there already"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_files()
        with labctl.Bench() as opened:
            write_runs(opened)
        shutil.make_archive(str(target.with_suffix("")), "zip")
