"""The pull-in guard on 200 random beams with random drives, judged by the full equation."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from labctl import Carrier, Levels, Play, Set, Wait, burst, tone
from labctl.bench.safety.pull_in_guard import PullIn, check_travel
from labctl.devices.device import parse_setup

from .full_equation import true_travel
from .measuring import report

BEAMS, SEED = 200, 1604
KINDS = ("tone", "bursts", "up", "down", "sequence", "half", "twice", "levels", "ringing")
# In cycles. The judge follows each one, so this sets the benchmark's cost.
LONGEST = 30_000
PRESSURE = 100.0
# A plan is harmless below this share of the limit.
HARMLESS = 0.7


class Verdict(NamedTuple):
    kind: str
    passed: bool
    travel: float
    """Over the limit."""
    harmless: bool
    """It stays below 70% of the limit, with 10% more drive too."""
    at_edge: float
    """The travel over the limit at the strongest such drive that the guard passes."""


def between(rng, low, high):
    return float(np.exp(rng.uniform(math.log(low), math.log(high))))


def draw_beam(rng):
    """A set-up and its bias. Half of them have the default travel limit."""
    f0, q, bias = between(rng, 20e3, 400e3), between(rng, 50, 50_000), rng.uniform(10, 60)
    model = {
        "natural_frequency": f0,
        "cubic": rng.choice([-1, 1]) * between(rng, 0.01, 3),
        "intrinsic_q": 1.25 * q,
        "damping_pressure": 5 * q * PRESSURE,
        "youngs_modulus": 169e9 * between(rng, 0.4, 4),
    }
    limits = {"drive": 1000, "bias": 60, "travel": rng.choice([0.8, rng.uniform(0.05, 0.8)])}
    table = {"device": "beam", "resonance": f0, "q": q, "pressure": PRESSURE}
    return parse_setup(table | {"model": model, "limits": limits}), float(
        rng.choice([-1, 1]) * bias
    )


def draw_plan(rng, kind, setup, bias):
    """A function from the peak drive to the steps."""
    beam = setup.model
    f0 = beam.natural_frequency * math.sqrt(beam.softening(bias))
    seconds = min(between(rng, 0.3, 30) * setup.q / math.pi, LONGEST) / f0
    # Drives aim at the bent peak, up to where it meets the limit.
    bend = (0.375 * beam.beta - 4 * beam.gamma * bias**2) * setup.travel_limit**2
    bend, width = float(np.clip(bend, -0.2, 0.3)), 1 / setup.q
    near = f0 * (1 + bend * rng.uniform(-0.2, 1) * between(rng, 0.01, 1) + width * rng.normal())
    count = int(rng.integers(3, 60))
    shares = rng.uniform(0, 1, count) * (rng.random(count) < 0.8)
    shares[rng.integers(count)] = 1
    lengths = seconds * rng.dirichlet(np.full(count, 5))
    reach = bend * rng.uniform(0.2, 1.3)
    path = f0 * (1 + np.linspace(min(reach, 0) - 3 * width, max(reach, 0) + 3 * width, 5 * count))
    path, dwell = path[:: -1 if kind == "down" else 1], seconds / len(path)
    stepped, duty = rng.random() < 0.5, rng.uniform(0.1, 0.9)
    ratio = {"half": 0.5, "twice": 2}.get(kind, 1)

    def steps(volts):
        if kind in ("up", "down") and stepped:
            return [Play(tone(f, volts, dwell)) for f in path]
        if kind in ("up", "down"):
            return [Play(Carrier(f0, np.full(len(path), volts), dwell, path - f0))]
        if kind == "bursts":
            each = seconds / (repeats := count // 6 + 1)
            return [Play(burst(near, volts, duty * each, (1 - duty) * each))] * repeats
        if kind == "sequence":
            return [Play(Carrier(near, volts * shares, lengths))]
        if kind == "levels":
            # A square wave at the resonance, or steps at random times.
            levels = np.resize([1, -1], 8 * count) if stepped else shares
            return [Play(Levels(volts * levels, 0.5 / near if stepped else lengths))]
        if kind == "ringing":
            # The judge plays each of these at eight phases.
            each = min(seconds, LONGEST / 8 / f0) / (repeats := count // 4 + 2)
            return [Play(tone(near, volts, duty * each)), Wait((1 - duty) * each)] * repeats
        return [Play(tone(ratio * near, volts, seconds))]

    return lambda volts: [Set(bias=bias, pressure=PRESSURE), *steps(volts)]


def largest_passed(plan, setup, volts):
    try:
        check_travel(lambda: plan(volts), setup)
    except PullIn as refusal:
        return refusal.safe
    return volts


def judge(rng, kind, setup, bias):
    """The drive is drawn from a quarter to twice the guard's edge, where its errors would show."""
    plan, limit = draw_plan(rng, kind, setup, bias), setup.travel_limit
    edge = largest_passed(plan, setup, 2 * abs(bias))
    volts = between(rng, 0.25, 2) * edge

    def share(volts):
        return true_travel(plan(volts), setup.model, rng, enough=min(1.1 * limit, 0.97)) / limit

    travel = share(volts)
    harmless = travel < HARMLESS and share(1.1 * volts) < HARMLESS
    passed = largest_passed(plan, setup, volts) == volts
    return Verdict(kind, passed, travel, harmless, share(edge))


def verdicts(seed, beams):
    for number in beams:
        setup, bias = draw_beam(np.random.default_rng([seed, number]))
        for n, kind in enumerate(KINDS):
            yield judge(np.random.default_rng([seed, number, n + 1]), kind, setup, bias)


def main(options):
    found = list(verdicts(SEED, range(options.beams or BEAMS)))
    passed = [each.travel for each in found if each.passed] + [each.at_edge for each in found]
    missed = sum(travel > 1 for travel in passed)
    measured = f"{missed} of {len(passed)}; at most {max(passed):.1%} of it"
    report("Plans passed that exceed the limit", measured, "none", not missed)
    harmless = [each for each in found if each.harmless]
    refused = Counter(each.kind for each in harmless if not each.passed)
    share = refused.total() / len(harmless)
    measured = f"{share:.2%} of {len(harmless)}: {dict(refused)}"
    report("Harmless plans refused", measured, "under 1%", share < 0.01)
    report("Plans that exceed the limit", f"{sum(each.travel > 1 for each in found)}")
