"""Fitting a ridge readout with its penalty search, and the speed of the twin."""

from functools import partial

import numpy as np
from reservoirpy.nodes import Ridge
from sklearn.linear_model import RidgeCV

from labctl.bench import read_bench_file
from labctl.devices.beam.envelope import BeamEnvelope
from labctl.reservoir import encoding_for, fit_ridge
from labctl.reservoir import task as tasks
from labctl.reservoir.ridge import PENALTIES
from labctl.reservoir.trial import Trials
from labctl.reservoir.twin import Twin
from labctl_experiments.reservoir import mnist
from labctl_experiments.reservoir.protocols import built_in

from .measuring import median_times, report


def with_scikit_learn(x, y, penalties):
    return RidgeCV(alphas=penalties).fit(x, y)


def with_reservoirpy(x, y, penalties):
    """It has no search, so each penalty is scored on the last fifth."""
    split = len(x) * 4 // 5

    def error(penalty):
        return np.mean(
            (Ridge(ridge=penalty).fit(x[:split], y[:split]).run(x[split:]) - y[split:]) ** 2
        )

    return Ridge(ridge=min(penalties, key=error)).fit(x, y)


def envelope_speed(beam, task, settings):
    encoding = encoding_for(settings, task.layout, beam.sample_rate)
    volts = settings.vac * np.concatenate([encoding.symbols(each) for each in task.samples[:200]])
    durations = np.full(len(volts), settings.symbol_time)
    conditions = settings.vdc, beam.model.q(settings.pressure), 295
    job = partial(
        BeamEnvelope(beam.model).advance, settings.frequency, volts, durations, *conditions
    )
    return durations.sum() / median_times({"": job}, 3)[""]


def main(options):
    beam, rng = read_bench_file().setups["beam"], np.random.default_rng(1)
    twin = Twin(beam.model, beam.travel_gain, 0.02, beam.sample_rate, beam.q)
    for name, task in (
        ("digits", mnist.draw(1000, rng)),
        ("paper", mnist.draw(1000, rng)),
        ("narma10", tasks.narma10(4000, rng)),
        ("parity", tasks.parity(40_000, rng, 3)),
    ):
        settings = built_in(name, beam)
        states, _ = Trials(twin, task, 3, 0, 1.0).states(settings)
        x, y = states.whole().astype(float), task.wanted()
        penalties = PENALTIES * x.var(axis=0).sum() * len(x) / min(x.shape)
        jobs = {
            "labctl": partial(fit_ridge, x, y),
            "scikit-learn": partial(with_scikit_learn, x, y, penalties),
            "reservoirpy": partial(with_reservoirpy, x, y, penalties),
        }
        times = median_times(jobs, 3)
        ours = times.pop("labctl")
        ratios = ", ".join(f"{peer} {other / ours:.1f}" for peer, other in times.items())
        what = f"{name}: {len(x):,} rows of {x.shape[1]:,} features"
        report(what, f"{1e3 * ours:.0f} ms; {ratios}", "2 times", min(times.values()) > 2 * ours)
        speed = envelope_speed(beam, task, settings)
        report(
            "  the envelope model on that drive", f"{speed:.0f} times real time", "500", speed > 500
        )
