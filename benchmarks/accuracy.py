"""Learned results on the simulated bench, each beside its baseline."""

import tempfile

import numpy as np

import labctl

from .measuring import report

SEEDS = (1, 2, 3)


def main(options):
    with tempfile.TemporaryDirectory() as folder, labctl.Bench() as bench:

        def means(experiment, *names, **settings):
            runs = [bench.run(experiment, seed=seed, out=folder, **settings) for seed in SEEDS]
            return [np.mean([run.results[name] for run in runs]) for name in names]

        names = "nrmse", "nrmse_linear", "coverage"
        nrmse, linear, coverage = means("accelerometer-test", *names, parts=500)
        measured = f"{nrmse:.4f}; linear baseline {linear:.4f}"
        report("accelerometer-test, 500 parts: NRMSE", measured, "0.0075", nrmse <= 0.0075)
        report(
            "coverage of the 95% intervals",
            f"{coverage:.1%}",
            "93 to 97%",
            0.93 <= coverage <= 0.97,
        )
