"""Find a beam's resonance, carry it into a ring-down, and write a report.

Give a bench file as the argument, or nothing for the simulated bench.
"""

import sys

import labctl

with labctl.Bench(sys.argv[1] if sys.argv[1:] else None) as bench:
    found = bench.run("identify", sample="A1")
    settings = labctl.carry(found, "ringdown") | {"repeats": 4}
    print(bench.preview("ringdown", **settings).readable())
    decay = bench.run("ringdown", **settings)

print(f"Q from the chirp: {found.results['q']:.0f}")
print(f"Q from the decay: {decay.results['q']:.0f}")
print("To repeat it:", labctl.Recipe.of(decay).command())
print("Report:", labctl.write_report(decay, decay.path.with_suffix(".html")))
