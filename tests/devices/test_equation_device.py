"""The guard of a device that is given by its equation, against closed forms."""

import math

import numpy as np
import pytest

import labctl
from labctl import Measure, Play, Set, tone
from labctl.bench import read_bench_file
from labctl.devices.device import MARGIN

F0, Q = 20e3, 100


class Lever(labctl.EquationDevice):
    class Constants(labctl.EquationDevice.Constants):
        pumping: float = 0
        loss: float = 1 / Q

    @staticmethod
    def derivatives(state, drive, p):
        w, force = 2 * math.pi * F0, 0.002 * drive[0] * (p.pumping == 0) + 0.35 * p.field
        stiffness = 1 + p.pumping * drive[0]
        return state[1], w**2 * (force - stiffness * state[0]) - w * p.loss * state[1]

    @staticmethod
    def readout(state, drive, p):
        return state[0]


def travel(*steps, kind=Lever, stepped=(), **constants):
    model = kind.Constants(**constants)
    setup = read_bench_file().setups["beam"].model_copy(update={"model": model})
    return kind(setup, stepped).predict_travel(lambda: steps, {"field": 0.0}, 1.0, 0.0).peak


@pytest.mark.parametrize("step", [Play(tone(F0, 1, 0.1)), Measure(F0, 1, 0.1)])
def test_a_tone_at_the_resonance_gives_q_times_the_static_travel(step):
    assert travel(step) == pytest.approx(MARGIN * 0.002 * Q, rel=0.002)


@pytest.mark.parametrize("frequency", [49 * F0, 50 * F0, 51 * F0, 100e6])
def test_a_tone_far_above_the_resonance_is_no_alarm(frequency):
    assert travel(Measure(frequency, 5, 0.1)) < 0.002


def test_a_channel_that_jumps_overshoots_and_one_that_ramps_does_not():
    overshoot = 1 + np.exp(-np.pi / (2 * Q))
    assert travel(Set(field=1)) == pytest.approx(0.35)
    assert travel(Set(field=1), stepped=["field"]) == pytest.approx(0.35 * overshoot, rel=0.005)


@pytest.mark.parametrize(("share", "is_unstable"), [(0.9, False), (1.1, True)])
def test_a_parametric_drive_pulls_in_above_its_threshold(share, is_unstable):
    """The stiffness must be modulated by more than 2 / Q."""
    peak = travel(Play(tone(2 * F0, share / MARGIN, 1.0)), pumping=2 / Q)
    assert peak == 1 if is_unstable else peak < 1e-3


def test_a_mistake_in_the_equation_is_named():
    class Typo(Lever):
        readout = staticmethod(lambda state, drive, p: p.gain)

    class TooLong(Lever):
        derivatives = staticmethod(lambda state, drive, p: (0.0, 0.0, 0.0))

    class Clash(Lever):
        class Constants(Lever.Constants):
            field: float = 0

    for kind, message in ((Typo, "gain"), (TooLong, "return 2 finite"), (Clash, "constant field")):
        with pytest.raises(labctl.InputError, match=message):
            travel(kind=kind)
    with pytest.raises(labctl.InputError, match="no stable rest"):
        travel(loss=-0.01)
