"""Map f0 and Q over bias and pressure, and take the table on into xarray.

Give a bench file as the argument, or nothing for the simulated bench.
"""

import sys

import labctl

run = labctl.run(
    "identify",
    bench=sys.argv[1] if sys.argv[1:] else None,
    scan={"bias": ["20 V", "30 V"], "pressure": "50 Pa:200 Pa:2:log"},
    scan_settle="2 s",
)
grid = run.to_xarray()
print(grid.q.to_pandas().round())
print(f"Q at 30 V and 50 Pa: {grid.q.sel(bias=30, pressure=50).item():.0f}")
print("Map:", labctl.export_plot(run.plots()[1], run.path.with_suffix(".png"), run.simulated))
