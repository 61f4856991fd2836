"""Climb to a resonance with the instruments alone, under the set-up's limits.

Give a bench file as the argument, or nothing for the simulated bench.
"""

import sys

from scipy.optimize import minimize_scalar

import labctl

with labctl.Bench(sys.argv[1] if sys.argv[1:] else None) as bench:
    bench.set(bias="30 V", pressure="1 mbar")
    print(bench.read())

    def response(frequency: float) -> float:
        unit = bench.play(labctl.tone(frequency, amplitude=0.05, duration=0.03))
        return float(abs(unit.envelope.after(0.02).values.mean()))

    best = minimize_scalar(lambda f: -response(f), bounds=(189.0e3, 189.3e3), options={"xatol": 5})
    print(f"Peak in Hz: {best.x:.0f}")
# Leaving the block has ramped the bias down, as an error or Ctrl-C in it would.
