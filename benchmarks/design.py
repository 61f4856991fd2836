"""optimize-design on the synthetic accelerometer: 80 rows, scored on fresh designs."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import labctl
from labctl.core.threads import one_thread
from labctl.studies.design_search import DesignSpace
from labctl.studies.examples import ACCELEROMETER_HIGH, ACCELEROMETER_LOW, accelerometer
from labctl.surrogates.gaussian_process import GaussianProcess
from labctl.surrogates.models import NO_CALLBACKS
from labctl.surrogates.networks import fit_deep_network
from labctl.surrogates.surrogate import FAMILIES

from .measuring import report

SEEDS = range(1, 6)
SPACE = DesignSpace(ACCELEROMETER_LOW, ACCELEROMETER_HIGH, np.zeros(8, bool))
INPUTS, RESPONSES = [f"x{n}" for n in range(1, 9)], [f"y{n}" for n in range(1, 6)]
HELD = {4: 25, 5: 300, 6: 760}


def true_desirability(x, table):
    """Written out again, so that it does not rest on the code that it checks."""
    rising = (accelerometer(x) - table.min(axis=0)) / np.ptp(table, axis=0)
    return np.where([0, 1, 1, 1, 0], rising, 1 - rising).clip(0, 1).prod(axis=1) ** 0.2


def optimum(x, y, seed, **settings):
    """The true desirability of the design that is found, over the best that there is."""
    with tempfile.TemporaryDirectory() as folder:
        file, header = Path(folder, "designs.csv"), ",".join(INPUTS + RESPONSES)
        np.savetxt(file, np.hstack([x, y]), delimiter=",", header=header, comments="")
        best = labctl.run(
            "optimize-design",
            file=file,
            maximize="y2,y3,y4",
            minimize="y1,y5",
            fixed={INPUTS[n]: value for n, value in HELD.items()},
            ranges={INPUTS[n]: (SPACE.low[n], SPACE.high[n]) for n in range(8) if n not in HELD},
            seed=seed,
            out=folder,
            **settings,
        ).results["best"]
    bounds = [(HELD.get(n, SPACE.low[n]), HELD.get(n, SPACE.high[n])) for n in range(8)]
    truth = differential_evolution(
        lambda x: -true_desirability(x[None], y)[0], bounds, tol=1e-7, seed=seed
    )
    return true_desirability(np.array([[best[name] for name in INPUTS]]), y)[0] / -truth.fun


def on_fresh_designs(x, y, rng):
    fresh = SPACE.random(5000, rng)
    truth, seed = accelerometer(fresh), int(rng.integers(2**32))
    found = labctl.Surrogate(candidates=FAMILIES[:4], margin=0, seed=seed).fit(x, y).predict(fresh)

    def error(predicted):
        return np.abs(predicted - truth).mean(axis=0)

    # The network gets whichever length of training suits the fresh designs best.
    networks = [fit_deep_network(x, y, steps, rng, NO_CALLBACKS) for steps in (600, 2000, 6000)]
    network = np.min([error(np.transpose([m.predict(fresh) for m in n])) for n in networks], axis=0)
    law = error(labctl.Surrogate("power-law").fit(x, y).predict(fresh).estimate)
    return error(found.estimate), network, law, ((truth > found.low) & (truth < found.high)).mean(0)


def against_scikit_learn(x, y, rng):
    """It gets the logarithms ready-made, while labctl tries them among five fits."""
    fresh = SPACE.random(5000, rng)

    def scaled(x):
        return np.log(x / SPACE.low) / np.log(SPACE.high / SPACE.low)

    def theirs(column):
        kernel = 1.0 * kernels.RBF(np.ones(8)) + 1.0 * kernels.DotProduct(1, "fixed")
        model = GaussianProcessRegressor(
            kernel + kernels.WhiteKernel(1e-3, (1e-9, 1)), normalize_y=True
        )
        return np.exp(model.fit(scaled(x), np.log(column)).predict(scaled(fresh)))

    found = []
    for fit in (lambda column: GaussianProcess.fit(x, column).predict(fresh), theirs):
        start = time.process_time()
        predicted = np.column_stack([fit(column) for column in y.T])
        found += [time.process_time() - start, np.abs(predicted / accelerometer(fresh) - 1).mean()]
    return found


def main(options):
    warnings.filterwarnings("ignore", module="sklearn")
    errors, optima, peers = [], [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        y = accelerometer(x := SPACE.latin_hypercube(80, rng))
        with one_thread(with_torch=True):
            errors.append(on_fresh_designs(x, y, rng))
            peers.append(against_scikit_learn(x, y, rng))
        paper = {"model": "network", "desirability": "network"}
        optima.append([optimum(x, y, seed), optimum(x, y, seed, **paper)])
    ours, network, law, covered = np.swapaxes(errors, 0, 1)
    for n, name in enumerate(("frequency, Hz", "travel, um", "pull-in, V", "signal, fF", "noise")):
        a, b, c = (each[:, n].mean() for each in (ours, network, law))
        report(f"MAE of {name}", f"{a:.2g}; network {b:.2g}, power law {c:.2g}")
    worst = (ours / network).max()
    report("MAE over the network's: the worst of 25", f"{worst:.3f}", "0.5", worst <= 0.5)
    report("Coverage of the 95% intervals", f"{covered.mean():.1%}")
    default, paper = 1 - np.min(optima, axis=0)
    found = f"{default:.3%}; Y and D networks {paper:.2%}"
    report("Short of the true best desirability, at worst", found, "1%", default < 0.01)
    taken, error, peer_taken, peer_error = np.mean(peers, axis=0)
    found = f"{taken:.2f} s, {error:.3%}; scikit-learn {peer_taken:.2f} s, {peer_error:.3%}"
    report("Five Gaussian processes: time, error", found, "2 times", peer_taken > 2 * taken)
