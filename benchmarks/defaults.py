"""Each resonator experiment with its defaults, on random beams like the guard's."""

import math
import tempfile
import tomllib
from collections import Counter
from unittest.mock import patch

import numpy as np

import labctl
from labctl.bench import BenchFile
from labctl.bench.config.bench_file import template_text
from labctl.bench.safety.pull_in_guard import PullIn, check_travel

from .full_equation import true_travel
from .guard import BEAMS, HARMLESS, draw_beam
from .measuring import report

EXPERIMENTS = (
    "sweep",
    "amplitude-sweep",
    "ringdown",
    "identify",
    "bias-sweep",
    "q-vs-pressure",
    "dynamics",
)
SEED, BIAS = 1602, 30
PASSED, TOO_FAR = "passed", "was refused, and truly travels too far"


def setup_of(seed, number):
    """The simulated bench's set-up with another beam, and about ten samples to a cycle."""
    drawn, _ = draw_beam(np.random.default_rng([seed, number]))
    beam = drawn.model
    return tomllib.loads(template_text())["setups"]["beam"] | {
        "model": beam.model_dump(exclude_unset=True),
        "resonance": beam.natural_frequency * math.sqrt(beam.softening(BIAS)),
        "q": drawn.q,
        "sample_rate": (rate := min(2e6, 1e5 * math.ceil(beam.natural_frequency / 1e4))),
        "delay": 1 / rate,
    }


def outcome(bench, experiment, name, folder, plays):
    """A refusal by the guard is judged by the full equation. Any other error is quoted."""
    refused = []

    def noting(plan, *arguments, **options):
        try:
            return check_travel(plan, *arguments, **options)
        except PullIn:
            refused[:] = plan()
            raise

    try:
        with patch("labctl.engine.plan.pull_in_check.check_travel", noting):
            if plays:
                bench.run(experiment, setup=name, seed=1, out=folder).path.unlink()
            else:
                bench.preview(experiment, setup=name, seed=1, out=folder)
    except labctl.LabctlError as error:
        setup, rng = bench.file.setups[name], np.random.default_rng(0)
        enough = HARMLESS * setup.travel_limit
        travels = (true_travel(refused, setup.model, rng, enough, scale) for scale in (1.1, 1))
        return TOO_FAR if any(travel > enough for travel in travels) else str(error)
    return PASSED


def outcomes(seed, beams, experiments=EXPERIMENTS, plays=True):
    """For each beam and experiment: the beam's number, the experiment, and how it ended."""
    setups = {str(number): setup_of(seed, number) for number in beams}
    file = BenchFile.parse(tomllib.loads(template_text()) | {"setups": setups})
    with tempfile.TemporaryDirectory() as folder, labctl.Bench(file, connect=False) as bench:
        for name in setups:
            for experiment in experiments:
                yield name, experiment, outcome(bench, experiment, name, folder, plays)


def main(options):
    """A preview makes the checks that come before a run, and takes far less time than the run."""
    for verb, beams in (("preview", BEAMS), ("run", options.beams or BEAMS)):
        counts = Counter()
        for name, experiment, ended in outcomes(SEED, range(beams), plays=verb == "run"):
            counts[experiment, ended] += 1
            if ended not in (PASSED, TOO_FAR):
                print(f"    {experiment} on beam {name}: {ended}", flush=True)
        for experiment in EXPERIMENTS:
            passed, too_far = counts[experiment, PASSED], counts[experiment, TOO_FAR]
            others = beams - passed - too_far
            measured = f"{passed} passed, {too_far} truly refused, {others} others"
            report(f"{verb} {experiment}", measured, "no others", not others)
