"""Fitting a ridge readout with its penalty search, and the speed of the twin."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from reservoirpy.nodes import Ridge
from scipy.optimize import differential_evolution
from sklearn.linear_model import RidgeCV

from labctl.bench import read_bench_file
from labctl.core.narrowing_search import narrowing_search
from labctl.devices.beam.envelope import BeamEnvelope
from labctl.reservoir import encoding_for, fit_ridge, mnist
from labctl.reservoir import task as tasks
from labctl.reservoir.ridge import PENALTIES
from labctl.reservoir.settings import built_in
from labctl.reservoir.twin import Trials, Twin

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


def with_numpy(x):
    """This is only the eigendecomposition that a search of penalties in NumPy would need."""
    return np.linalg.eigh(x @ x.T if len(x) < x.shape[1] else x.T @ x)


def searches(budget=120, dimensions=9):
    """Each search looks for the bottom of 30 random bowls, with as many trials as the tuner has."""
    ours, theirs = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        centre, axes = rng.random(dimensions), rng.normal(size=(dimensions, dimensions))

        def loss(point, centre=centre, axes=axes):
            return np.sum((axes @ (point - centre)) ** 2)

        def run(points, loss=loss):
            return [SimpleNamespace(loss=loss(point)) for point in points]

        ours.append(min(trial.loss for trial in narrowing_search(dimensions, budget, rng, run)))
        options = {"updating": "deferred", "polish": False, "seed": seed}
        theirs.append([
            differential_evolution(
                loss, [(0, 1)] * dimensions, init=rng.random((size, dimensions)),
                maxiter=budget // size - 1, **options,
            ).fun
            for size in (10, 20, 30)
        ])  # fmt: skip
    ratio = np.median(theirs, axis=0).min() / np.median(ours)
    report("SciPy's differential evolution, at its best size", f"{ratio:.1f} times our loss")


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
    searches()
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
            "NumPy": partial(with_numpy, x),
        }
        times = median_times(jobs, 3)
        ours, plain = times.pop("labctl"), times.pop("NumPy")
        ratios = ", ".join(f"{peer} {other / ours:.1f}" for peer, other in times.items())
        what = f"{name}: {len(x):,} rows of {x.shape[1]:,} features"
        report(what, f"{1e3 * ours:.0f} ms; {ratios}", "2 times", min(times.values()) > 2 * ours)
        report("  NumPy's eigendecomposition alone", f"{plain / ours:.1f} times as long")
        speed = envelope_speed(beam, task, settings)
        report(
            "  the envelope model on that drive", f"{speed:.0f} times real time", "500", speed > 500
        )
