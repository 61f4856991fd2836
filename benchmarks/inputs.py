"""Settings for each experiment, at a size of 0.1, 1 or 10 times the usual. Files are made here."""

import numpy as np
import pandas as pd

import labctl
from labctl.devices.accelerometer.model import Accelerometer, ReleaseTest
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.studies import examples
from labctl.uq.device_model import draw_parts

from .fits import F0, sweep

KIRIGAMI = {"inputs": "l,s,w,pitch", "spec": "modulus=0.4..0.5,limit=28..31"}


def _rng():
    return np.random.default_rng(2027)


def _saved(name, frame):
    pd.DataFrame(frame).to_csv(name, index=False)
    return name


def _count(name, usual, least=1, **others):
    return lambda size: {name: max(least, round(usual * size)), **others}


def _sweep_file(size):
    frequency, z = sweep(round(1000 * size), 1.0, _rng())
    return {"file": _saved("sweep.csv", {"f (Hz)": frequency, "x": z.real, "y": z.imag})}


def _decay_file(size):
    time = np.arange(round(500_000 * size)) / 2e6
    volts = np.exp(-5 * time / time[-1]) * np.sin(2 * np.pi * F0 * time)
    np.savez("decay.npz", t_s=time, signal_V=volts + _rng().normal(0, 0.02, len(time)))
    return {"file": "decay.npz"}


def _transients(size):
    model = ReleaseModel(Accelerometer(), ReleaseTest(), 0.1)
    np.save("parts.npy", draw_parts(model, round(5000 * size), _rng()).transients)
    return {"file": "parts.npy", "extractor": labctl.run("train-extractor").path}


def _new_digits(size):
    return {"readout": labctl.run("digits", count=200).path, "count": round(100 * size)}


def _designs(size):
    x = _rng().uniform(
        examples.ACCELEROMETER_LOW, examples.ACCELEROMETER_HIGH, (max(30, round(80 * size)), 8)
    )
    table = (
        pd.DataFrame(x)
        .add_prefix("x")
        .join(pd.DataFrame(examples.accelerometer(x)).add_prefix("y"))
    )
    return {"file": _saved("designs.csv", table), "maximize": "y1,y2,y3", "minimize": "y0,y4"}


def _tests(size):
    v = _rng().random((round(20_000 * size), 15))
    table = pd.DataFrame(v).add_prefix("v").assign(y=examples.six_of_many(v))
    return {"file": _saved("tests.csv", table), "target": "y", "given": "v1"}


def _curves(size):
    rng = _rng()
    curves = [examples.tensile_curve(0.45, 0.3, rng) for _ in range(round(20 * size))]
    strain, stress = np.hstack(curves)
    names = np.repeat([f"S{n}" for n in range(len(curves))], len(curves[0][0]))
    return {
        "file": _saved(
            "curves.csv", {"specimen": names, "strain (%)": 100 * strain, "stress (MPa)": stress}
        )
    }


def _samples(size):
    values = np.hstack(examples.kirigami_samples(max(15, round(22 * size)), _rng()))
    table = pd.DataFrame(values, columns=["l", "s", "w", "pitch", "modulus", "limit"])
    return {"file": _saved("samples.csv", table), **KIRIGAMI}


def _dies(size):
    sizes = examples.KIRIGAMI_NOMINAL[:3] * _rng().normal(1, 0.02, (count := round(1000 * size), 3))
    table = pd.DataFrame(sizes, columns=["l", "s", "w"]).assign(
        x=np.arange(count) % 99, y=np.arange(count) // 99
    )
    return _samples(1) | {"dies": _saved("dies.csv", table)}


# Those with None have no size.
SETTINGS = {
    "accelerometer-test": _count("parts", 200),
    "amplitude-sweep": _count("points", 151),
    "bias-sweep": _count("points", 5, least=3),
    "calibrate-readout": _count("parts", 5),
    "classify": _new_digits,
    "digit-states": _count("count", 200, least=50),
    "digits": _count("count", 300, least=50),
    "digits-vs-drive": _count("count", 100, least=50, points=4, verify=1),
    "digits-vs-q": _count("count", 100, least=50, points=4, verify=1),
    "dynamics": _count("points", 40),
    "extract": _transients,
    "fit-ringdown": _decay_file,
    "fit-sweep": _sweep_file,
    "fit-tensile": _curves,
    "identify": None,
    "loopback": None,
    "optimize-design": _designs,
    "process-window": _samples,
    "q-vs-pressure": _count("points", 5, least=3),
    "qualify": _dies,
    "reservoir": _count("count", 2000, task="narma10"),
    "ringdown": _count("repeats", 8, least=2),
    "select-variables": _tests,
    "sweep": _count("points", 401),
    "train-extractor": _count("parts", 20_000),
    "tune-reservoir": _count("trials", 12, least=5, task="parity", count=500, verify=1),
    "uq-study": _count("steps", 100, methods="polynomial,pbnn", studies="sizes"),
}
