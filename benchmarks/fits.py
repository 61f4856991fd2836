"""Fits of sweeps and decays, beside lmfit and scikit-rf."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
import skrf
from scipy.optimize import least_squares
from skrf.qfactor import Qfactor
from threadpoolctl import threadpool_limits

import labctl
from labctl.fitting import sweep_model_selection
from labctl.fitting.least_squares import Solution, solve

from .measuring import median_times, report, time_command
from .scripts import with_hilbert, with_lmfit

F0, Q = 189_000.0, 1500.0


def sweep(count, bend, rng):
    """Along the phase, so that a bent peak needs no roots. `bend` is below hysteresis."""
    angle = np.arctan(np.linspace(-12, 12, count))
    w = np.cos(angle) * np.exp(-1j * angle)
    noise = 0.005 * rng.normal(size=(count, 2)) @ [1, 1j]
    return F0 * (1 + (np.tan(angle) + bend * abs(w) ** 2) / (2 * Q)), w + 0.05j + noise


def with_scikit_rf(frequency, response):
    network = skrf.Network(f=frequency, f_unit="Hz", s=response)
    return Qfactor(network, "transmission").fit().Q_L


def with_scipy_solver(frequency, response):
    """This is labctl's fit, with SciPy's Levenberg-Marquardt in place of its own."""

    def with_minpack(model, start, free, stride):
        values = start.copy()

        def residuals(free_values, wanted=()):
            values[free] = free_values
            return model(values, wanted)[bool(wanted)]

        # This tolerance ends the fit about as early as labctl's own solver does.
        found = least_squares(
            residuals, start[free], lambda x: -residuals(x, free).T, method="lm", ftol=1e-4
        )
        values[free], jacobian = found.x, -found.jac.T
        return Solution(values, free, found.fun, jacobian, jacobian @ jacobian.T, stride)

    sweep_model_selection.solve = with_minpack
    try:
        return labctl.fit_sweep(frequency, response).q
    finally:
        sweep_model_selection.solve = solve


def compare(what, fits, records, truth, rounds):
    """Each fit takes the same records. The time is CPU time, which other programs hardly change."""
    jobs = {name: partial(fit_all, fit, records) for name, fit in fits.items()}
    with threadpool_limits(1):
        times = median_times(jobs, rounds, process_time)
    for name, taken in times.items():
        error = f"Q off by {np.sqrt(np.mean((jobs[name]() / truth - 1) ** 2)):.2%}"
        if name == "labctl":
            report(what, f"{1e3 * taken / len(records):.1f} ms, {error}")
        else:
            ratio = taken / times["labctl"]
            target = () if fits[name] is with_scipy_solver else ("2", ratio >= 2)
            report(f"  {name}", f"{ratio:.1f} times as long, {error}", *target)


def fit_all(fit, records):
    return np.array([fit(*record) for record in records])


def sweeps(count, bend, rng):
    """Both labctl and lmfit take longer on some draws of the noise, so many are timed together."""
    records = [sweep(count, bend, rng) for _ in range(40)]
    fits = {"labctl": lambda *data: labctl.fit_sweep(*data).q, "lmfit": with_lmfit}
    fits["labctl on SciPy's solver"] = with_scipy_solver
    what = f"{'Bent' if bend else 'Linear'} sweep, {count:,} points"
    compare(what, fits, records, Q, 3)
    if not bend:
        compare(what, {"labctl": fits["labctl"], "scikit-rf": with_scikit_rf}, records[:3], Q, 1)


def main(options):
    rng = np.random.default_rng(3)
    for count, bend in product((100, 1000, 10_000), (0, 1.2)):
        sweeps(count, bend, rng)
    time, q = np.arange(10_000_000) / 2e6, 400_000
    signal = np.exp(-np.pi * F0 / q * np.maximum(time - 0.5, 0)) * np.sin(2 * np.pi * F0 * time)
    signal += rng.normal(0, 0.02, len(time))
    fits = {
        "labctl": lambda *data: labctl.fit_decay(*data).q,
        "SciPy's hilbert": lambda *data: np.pi * F0 / with_hilbert(*data),
    }
    compare("Decay, ten million samples", fits, [(time, signal)], q, 3)
    with tempfile.TemporaryDirectory() as folder:
        decay, table = Path(folder, "decay.npz"), Path(folder, "sweep.csv")
        np.savez(decay, t_s=time, signal_V=signal)
        frequency, z = sweep(1000, 1.2, rng)
        np.savetxt(table, np.c_[frequency, z.real, z.imag], delimiter=",", header="f (Hz),x,y")
        for name, file in (("fit-sweep", table), ("fit-ringdown", decay)):
            job = {name: lambda name=name, file=file: labctl.run(name, file=file, out=folder)}
            report(f"{name}, file to run file, from Python", f"{median_times(job, 3)[name]:.3f} s")
            taken, _ = time_command("run", name, "--file", file, "--out", folder)
            report(f"{name} from the command line", f"{taken:.2f} s")
