"""`sweep` and `identify` on 200 random simulated beams, driven to twice the onset of hysteresis."""

import math
import tempfile
import tomllib

import numpy as np

import labctl
from labctl.bench import BenchFile
from labctl.bench.config.bench_file import template_text
from labctl.devices.beam.model import Beam

from .measuring import report

BEAMS, SEED, BIAS = 200, 2, 30
# The peak's shift in half-widths, at twice the drive at which hysteresis sets in.
BEND = 4 * 8 / (3 * math.sqrt(3))


def draw(rng):
    """A set-up that knows the resonance to 1% and nothing of Q, its drive, and the truth."""
    f0, q = np.exp(rng.uniform(np.log([20e3, 50]), np.log([400e3, 50_000])))
    gamma, softening = Beam().gamma, Beam().softening(BIAS)
    per_volt = q * 2 * gamma * BIAS / softening
    vac = min(rng.uniform(0.05, 0.25) / per_volt, 4.0)
    cubic = rng.choice([-1, 1]) * BEND * softening / (0.75 * q * (vac * per_volt) ** 2)
    model = {
        "natural_frequency": f0 / math.sqrt(softening),
        "cubic": cubic + 8 * gamma * BIAS**2,
        "intrinsic_q": q / math.sqrt(softening),
        "damping_pressure": 1e15,
    }
    setup = tomllib.loads(template_text())["setups"]["beam"]
    setup |= {"model": model, "resonance": f0 * rng.uniform(0.99, 1.01)}
    # The pull-in guard would take a nominal Q above the model's at its word.
    setup["q"] = 50
    return setup, float(vac), {"f0": f0, "q": q, "duffing": 3 / 8 * f0 * cubic / softening / 25}


def measure(experiment, count, seed, **settings):
    """For each beam: the truth, and the results."""
    rng = np.random.default_rng(seed)
    beams = {f"beam {n}": draw(rng) for n in range(count)}
    file = tomllib.loads(template_text()) | {
        "setups": {name: beam[0] for name, beam in beams.items()}
    }
    with tempfile.TemporaryDirectory() as folder, labctl.Bench(BenchFile.parse(file)) as bench:
        for name, (setup, vac, truth) in beams.items():
            span = {"start": 0.7 * setup["resonance"], "stop": 1.2 * setup["resonance"]}
            try:
                run = bench.run(
                    experiment, setup=name, vac=vac, seed=seed, out=folder, **span, **settings
                )
                run.path.unlink()
                yield truth, run.results
            except labctl.LabctlError as error:
                yield truth, {"warnings": [str(error)]}


def main(options):
    for experiment, settings in (("identify", {}), ("sweep", {"points": 81})):
        truths, results = zip(*measure(experiment, BEAMS, SEED, **settings), strict=True)
        for name in ("q", "f0", "duffing"):
            true = np.array([truth[name] for truth in truths])
            found, error = (
                np.array([r.get(name + end) for r in results], float) for end in ("", "_error")
            )
            if name == "q":
                close = np.mean(np.abs(found / true - 1) < 0.01)
                report(
                    f"{experiment}: Q within 1%",
                    f"{close:.1%}, and {np.isnan(found).sum()} without a fit",
                    "95%",
                    close >= 0.95,
                )
            pulls = (np.abs(found - true) / error)[np.isfinite(found)]
            covered = f"{np.mean(pulls < 1):.0%} and {np.mean(pulls < 1.96):.1%}"
            report(f"{experiment}: {name} within 1 and 1.96 errors", covered, "68% and 95%")
