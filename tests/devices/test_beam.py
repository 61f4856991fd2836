import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from labctl import tone
from labctl.devices.beam.integrator import BeamMotion
from labctl.devices.beam.model import Beam
from labctl.dsp.timeline import Timeline

RATE = 2e6


def play(motion, drives, vdc=30, q=1500):
    timeline = Timeline(RATE)
    segments = [timeline.append(drive) for drive in drives]
    samples = np.zeros((1, timeline.stop))
    for segment in segments:
        segment.render(0, samples)
    return motion.advance(samples[0], RATE, vdc, q, 295)


def fundamental(values, phase):
    """Z in |Z| sin(phase + arg Z), by least squares."""
    basis = np.column_stack([np.sin(phase), np.cos(phase), np.ones_like(phase)])
    return complex(*np.linalg.lstsq(basis, values)[0][:2])


@pytest.mark.parametrize(
    ("frequency", "vac", "vdc", "q", "amplitude", "degrees"),
    [
        (189148, 0.02, 30, 1500, 0.00902, -91.6),
        (189000, 0.5, 30, 1500, 0.07275, -18.7),
        (189300, 1, 30, 1500, 0.19253, -24.5),
        (189500, 1.5, 30, 1500, 0.25824, -21.2),
        (189500, 5, 30, 1500, 0.34271, -7.7),
        (189500, 3, 30, 300, 0.25652, -63.7),
        (187500, 1, 45, 1500, 0.09197, -172.3),
    ],
)
def test_matches_the_runge_kutta_table(frequency, vac, vdc, q, amplitude, degrees):
    travel = play(BeamMotion(Beam()), [tone(frequency, vac, 0.06)], vdc, q)
    last = np.arange(len(travel))[-4000:]
    z = fundamental(travel[last], math.tau * frequency * last / RATE)
    assert abs(z) == pytest.approx(amplitude, rel=0.002)
    assert np.angle(z, deg=True) == pytest.approx(degrees, abs=0.2)


def test_at_1_v_the_upper_branch_still_exists_at_191_khz():
    """SciPy, started on our steady state at half a gap of travel, stays on it."""
    beam, frequency = Beam(), 191_000
    approach = [tone(f, 1, 0.002) for f in np.arange(189_000, frequency, 5)]
    travel = play(BeamMotion(beam), [*approach, tone(frequency, 1, 0.05)])
    start_phase = math.tau * sum(drive.frequency * drive.duration for drive in approach)
    last = np.arange(100_000)[-4000:]
    ours = fundamental(travel[-4000:], start_phase + math.tau * frequency * last / RATE)
    ratio = beam.natural_frequency / frequency

    def slope(phase, state):
        x, u = state
        pull = (30 + math.sin(phase)) ** 2 / (1 - x) ** 2 - 900 / (1 + x) ** 2
        return ratio * u, ratio * (beam.gamma * pull - u / 1500 - x - beam.beta * x**3)

    phase = math.tau * np.linspace(1480, 1500, 400, endpoint=False)
    start = ours.imag, ours.real / ratio
    theirs = solve_ivp(slope, (0, phase[-1]), start, "DOP853", phase, rtol=1e-8, atol=1e-10)
    assert abs(ours) == pytest.approx(0.52, abs=0.01)
    assert fundamental(theirs.y[0], phase) == pytest.approx(ours, rel=0.015)


def test_constants_match_their_closed_forms():
    beam = Beam()
    assert beam.beta == pytest.approx(0.1506, abs=1e-4)
    assert beam.natural_frequency * math.sqrt(beam.softening(30)) == pytest.approx(189_146, abs=1)
    assert beam.softening(224) > 0 > beam.softening(225)
    assert [round(beam.q(pressure)) for pressure in (100, 803)] == [1500, 200]


@pytest.mark.parametrize(("vac", "stuck"), [(9, False), (10, True)])
def test_a_hard_drive_pulls_in_for_good(vac, stuck):
    motion = BeamMotion(Beam())
    play(motion, [tone(189_500, vac, 0.02)])
    after = motion.advance(np.zeros(200_000), RATE, 0, 1500, 295)
    assert motion.stuck == stuck
    assert abs(after[-1]) == pytest.approx(float(stuck), abs=1e-6)
