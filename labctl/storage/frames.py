"""A stream as pandas or xarray hold it, with its units."""

import json
from typing import TYPE_CHECKING, Any

from .layout import SCAN

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from .run import Run


def as_pandas(run: "Run", stream: str) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(run.read(stream), copy=False)
    frame.attrs.update(_about(run), units=dict(run.streams[stream].units))
    return frame


def as_xarray(run: "Run", stream: str) -> "xr.Dataset":
    import xarray as xr

    frame = as_pandas(run, stream)
    scanned = list(run.parameters.get("scan") or ()) if stream == SCAN and len(frame) else []
    if scanned and _is_a_grid(run, frame[scanned]):
        data = xr.Dataset.from_dataframe(frame.set_index(scanned))
    else:
        along = "point" if stream == SCAN else "time" if "time" in frame else "row"
        data = xr.Dataset({name: (along, frame[name].to_numpy()) for name in frame})
        data = data.set_coords(scanned)
    for name, unit in run.streams[stream].units.items():
        data[name].attrs.update({"units": unit} if unit else {})
    return data.assign_attrs(_about(run))


def _is_a_grid(run: "Run", points: "pd.DataFrame") -> bool:
    """One that repeats a point has no single place for it."""
    return run.parameters["scan_design"] == "grid" and not points.duplicated().any()


def _about(run: "Run") -> dict[str, Any]:
    """In types that netCDF can store."""
    texts = {name: getattr(run, name) for name in ("experiment", "status", "sample", "note")}
    rest = {"started": run.started, "seed": run.seed, "simulated": int(run.simulated)}
    return texts | rest | {"file": str(run.path), "parameters": json.dumps(run.parameters)}
