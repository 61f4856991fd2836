"""The judge of the pull-in guard: the beam's whole equation, by the classical Runge-Kutta method.

It shares no code with the guard. Time is in radians of the unbiased resonance, and travel in gaps.
"""

import math

import numpy as np
from numba import njit

from labctl import Carrier, Levels, Measure, Play, Set, Wait, tone


def true_travel(actions, beam, rng, enough=0.97, scale=1.0):
    """The largest travel, or the first beyond `enough`.

    After a wait, a drive may start at any phase. It gets the worst of eight.
    """
    state, peak, phases, carrier = np.zeros(2), 0.0, [rng.uniform(0, math.tau)], 0.0
    held = {"bias": 0.0, "pressure": 100.0, "temperature": 295.0}
    for action in actions:
        if isinstance(action, Set):
            held |= action.targets
            continue
        if isinstance(action, Wait):
            drive = Levels([0], action.seconds)
        elif isinstance(action, Measure):
            drive = tone(action.frequency, action.amplitude, action.dwell)
        elif isinstance(action, Play):
            drive = action.drive
        else:
            continue
        f0 = beam.natural_frequency * (1 + beam.drift * (held["temperature"] - 295))
        loss = 1 / beam.intrinsic_q + held["pressure"] / beam.damping_pressure
        volts = scale * np.array(drive.volts, ndmin=2)[0]
        ratios = np.zeros(len(volts))
        if isinstance(drive, Carrier):
            carrier = drive.frequency
            ratios += (carrier + (0 if drive.offsets is None else drive.offsets)) / f0
        spans = math.tau * f0 * np.diff(drive.ends, prepend=0)
        constants = loss, float(beam.beta), beam.gamma, float(held["bias"])
        tries = [(state.copy(), phase) for phase in phases]
        peaks = [_follow(end, volts, spans, ratios, at, constants, enough) for end, at in tries]
        (state, phase), peak = tries[np.argmax(peaks)], max(peak, *peaks)
        phases = [(phase + math.tau * carrier * drive.duration) % math.tau]
        if isinstance(action, Wait):
            phases = rng.uniform(0, math.tau) + math.tau * np.arange(8) / 8
        if peak > enough:
            break
    return peak


@njit(cache=True, fastmath=True, error_model="numpy")
def _follow(state, volts, spans, ratios, phase, constants, enough):
    loss, beta, gamma, bias = constants

    def force(x, u, v):
        pull = gamma * (((bias + v) / (1 - x)) ** 2 - (bias / (1 + x)) ** 2)
        return pull - x - beta * x**3 - loss * u

    # The method's own damping stays below 0.3% of the beam's.
    per_radian = max(32, 8.5 / loss**0.2) / math.tau
    x, u, peak = state[0], state[1], abs(state[0])
    for n in range(len(volts)):
        left, ratio = spans[n], ratios[n]
        while left > 0:
            span = min(left, 20.0)
            left -= span
            fastest = max(ratio / 1.5, math.sqrt(1 + 3 * max(beta, 0) * peak * peak))
            steps = math.ceil(span * per_radian * fastest)
            h = span / steps
            turn = np.exp(0.5j * h * ratio)
            sine = volts[n] * (np.exp(1j * phase) if ratio else 1j)
            for _ in range(steps):
                halfway = sine * turn
                a1 = force(x, u, sine.imag)
                sine = halfway * turn
                u2 = u + h / 2 * a1
                a2 = force(x + h / 2 * u, u2, halfway.imag)
                u3 = u + h / 2 * a2
                a3 = force(x + h / 2 * u2, u3, halfway.imag)
                u4 = u + h * a3
                a4 = force(x + h * u3, u4, sine.imag)
                x += h / 6 * (u + 2 * u2 + 2 * u3 + u4)
                u += h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)
                peak = max(peak, abs(x))
                if peak > enough:
                    return peak
            phase = (phase + span * ratio) % math.tau
    state[0], state[1] = x, u
    return peak
