"""Fits of sweeps and decays, beside lmfit and scikit-rf."""

import tempfile
from pathlib import Path

import numpy as np
import skrf
from skrf.qfactor import Qfactor

import labctl
from labctl.fitting import find_envelope, fit_decay, fit_sweep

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


def with_labctl(time, signal):
    carrier, times, envelope = find_envelope(signal, time[1])
    return np.pi * carrier / fit_decay(times, envelope).rate


def compare(what, jobs, truth, rounds, limit=None):
    times = median_times(jobs, rounds)
    ours = times.pop("labctl")
    target = (f"{limit:g} s", ours < limit) if limit else ()
    report(what, f"{1e3 * ours:.1f} ms, Q off by {jobs['labctl']() / truth - 1:.2%}", *target)
    for name, taken in times.items():
        error = jobs[name]() / truth - 1
        measured = f"{taken / ours:.1f} times as long, Q off by {error:.2%}"
        report(f"  {name}", measured, "2", taken >= 2 * ours)


def sweeps(count, bend, rng):
    data = sweep(count, bend, rng)
    jobs = {"labctl": lambda: fit_sweep(*data).q, "lmfit": lambda: with_lmfit(*data)}
    jobs |= {} if bend else {"scikit-rf": lambda: with_scikit_rf(*data)}
    what = f"{'Bent' if bend else 'Linear'} sweep, {count:,} points"
    compare(what, jobs, Q, 9, 0.05 * (count == 1000))


def main(options):
    rng = np.random.default_rng(3)
    for count, bend in ((100, 0), (1000, 0), (1000, 1.2), (10_000, 0)):
        sweeps(count, bend, rng)
    time, q = np.arange(10_000_000) / 2e6, 400_000
    signal = np.exp(-np.pi * F0 / q * np.maximum(time - 0.5, 0)) * np.sin(2 * np.pi * F0 * time)
    signal += rng.normal(0, 0.02, len(time))
    jobs = {
        "labctl": lambda: with_labctl(time, signal),
        "SciPy's hilbert": lambda: np.pi * F0 / with_hilbert(time, signal),
    }
    compare("Decay, ten million samples", jobs, q, 3, 2)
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
