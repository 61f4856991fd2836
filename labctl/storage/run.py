"""Reads a run file, finished or still running."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labctl.core.arrays import Columns
from labctl.core.errors import InputError
from labctl.core.events import Status
from labctl.core.paths import user_path
from labctl.core.plots import Plot

from . import open_runs
from .damage_check import DamagedFile, is_hdf5, needs_repair
from .layout import PLOTS, SCAN
from .overview import view, viewable
from .plot_json import decode_plots
from .reader import (
    UNREADABLE,
    Stream,
    committed_lines,
    journal_entries,
    open_for_reading,
    read_header,
)
from .repair import repair

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True)
class Run:
    """A run, as it stood when it was loaded. Its data is read on demand, and no file stays open.

    `labctl.run` and `labctl.load` return one.

    Attributes
    ----------
    path : Path
        The run file.
    experiment, status, error : str
        The experiment's name, how the run ended, and why if it failed.
    results, parameters : dict
        The values in SI units. `result_units` and `parameter_units` name those units.
    simulated : bool
        Whether the data is simulated.
    streams : dict
        The `rows` and the column `units` of each recorded stream. `tables` names those that are
        the experiment's own. The other attributes are the root attributes of docs/run-file.md.

    Examples
    --------
    >>> run = labctl.load("sweep.h5")
    >>> run.experiment, run.status, run.result_units["f0"]
    ('sweep', 'finished', 'Hz')
    """

    path: Path
    experiment: str
    status: Status
    results: dict[str, Any]
    simulated: bool
    parameters: dict[str, Any] = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    files: dict[str, dict[str, str]] = field(repr=False)
    seed: int = field(repr=False)
    source: str = field(repr=False)
    code: str = field(repr=False)
    error: str = field(repr=False)
    sample: str = field(repr=False)
    note: str = field(repr=False)
    setup: str = field(repr=False)
    started: str = field(repr=False)
    software: str = field(repr=False)
    bench: str = field(repr=False)
    bench_path: str = field(repr=False)
    replay_of: str = field(repr=False)
    setup_values: dict[str, Any] = field(repr=False)
    instruments: dict[str, Any] = field(repr=False)
    parameter_units: dict[str, str] = field(repr=False)
    result_units: dict[str, str] = field(repr=False)
    tables: list[str] = field(repr=False)
    streams: dict[str, Stream] = field(repr=False)

    def __fspath__(self) -> str:
        """A run stands for its file wherever a path is taken."""
        return str(self.path)

    @property
    def given_in_python(self) -> list[str]:
        """The parameters that were given as a DataFrame or an array, and so name no file."""
        return [name for name, file in self.files.items() if not file["path"]]

    def main_stream(self) -> str:
        """Name the experiment's own table, or else the stream of the response."""
        for name in (*self.tables, "envelope", "signal", *self.streams):
            if name in self.streams and self.streams[name].rows:
                return name
        raise InputError(f"{self.path} has no rows")

    def read(self, stream: str | None = None) -> Columns:
        """Read a whole stream.

        Parameters
        ----------
        stream : str, optional
            The stream's name. The default is the experiment's own table, or else the response.

        Returns
        -------
        dict
            An array for each column, in SI units.

        Examples
        --------
        >>> labctl.load("sweep.h5").read("points")["frequency"].shape
        (18,)
        """
        stream = stream or self.main_stream()
        return next(self.chunks(stream, max(self._stream(stream).rows, 1)))

    def chunks(self, stream: str, rows: int, columns: Sequence[str] = ()) -> Iterator[Columns]:
        """Read a stream in pieces, so that a long one needs little memory.

        Parameters
        ----------
        stream : str
            The stream's name.
        rows : int
            The largest number of rows in a piece.
        columns : sequence of str, optional
            The columns to read. The default is all of them.

        Returns
        -------
        iterator of dict
            An array for each column of each piece. An empty stream gives one empty piece.

        Examples
        --------
        >>> [len(piece["x"]) for piece in labctl.load("sweep.h5").chunks("points", 10)]
        [10, 8]
        """
        found = self._stream(stream)
        with open_for_reading(self.path) as file:
            datasets = {name: file[f"data/{stream}/{name}"] for name in columns or found.units}
            if any(len(dataset) < found.rows for dataset in datasets.values()):
                raise ValueError(f"{stream} has lost rows since the run was loaded")
            for start in range(0, max(found.rows, 1), rows):
                piece = slice(start, min(start + rows, found.rows))
                yield {name: _decoded(dataset[piece]) for name, dataset in datasets.items()}

    def to_pandas(self, stream: str | None = None) -> "pd.DataFrame":
        """Read a stream as a DataFrame.

        Parameters
        ----------
        stream : str, optional
            The stream's name. The default is the experiment's own table, or else the response.

        Returns
        -------
        pandas.DataFrame
            Its `attrs["units"]` has the unit of each column.

        Examples
        --------
        >>> labctl.load("sweep.h5").to_pandas().attrs["units"]["frequency"]
        'Hz'
        """
        import pandas as pd

        frame = pd.DataFrame(self.read(stream := stream or self.main_stream()), copy=False)
        frame.attrs.update(self._metadata(), units=dict(self.streams[stream].units))
        return frame

    def to_xarray(self, stream: str | None = None) -> "xr.Dataset":
        """Read a stream as a Dataset.

        Parameters
        ----------
        stream : str, optional
            The stream's name. The default is the experiment's own table, or else the response.

        Returns
        -------
        xarray.Dataset
            Each variable has `units`. A scan's grid has a dimension for each scanned name.

        Examples
        --------
        >>> labctl.load("sweep.h5").to_xarray("envelope").time.units
        's'
        """
        import xarray as xr

        frame = self.to_pandas(stream := stream or self.main_stream())
        scanned = list(self.parameters.get("scan") or ()) if stream == SCAN and len(frame) else []
        # A grid has no single place for a point that is repeated.
        is_grid = scanned and self.parameters["scan_design"] == "grid"
        if is_grid and not frame[scanned].duplicated().any():
            data = xr.Dataset.from_dataframe(frame.set_index(scanned))
        else:
            along = "point" if stream == SCAN else "time" if "time" in frame else "row"
            data = xr.Dataset({name: (along, frame[name].to_numpy()) for name in frame})
            data = data.set_coords(scanned)
        for name, unit in self.streams[stream].units.items():
            data[name].attrs.update({"units": unit} if unit else {})
        return data.assign_attrs(self._metadata())

    def viewable(self, stream: str) -> list[str]:
        """List the columns that `view` can plot.

        Parameters
        ----------
        stream : str
            The stream's name.

        Returns
        -------
        list of str
            The names of the columns. The first is the default of `view`.

        Examples
        --------
        >>> labctl.load("sweep.h5").viewable("envelope")
        ['amplitude', 'x', 'y']
        """
        return viewable(self.path, stream, self._stream(stream).units)

    def view(
        self,
        stream: str,
        column: str | None = None,
        start: float = -math.inf,
        stop: float = math.inf,
        bins: int = 1000,
    ) -> Plot:
        """Plot any range of a column, in a time that does not depend on the range's length.

        Parameters
        ----------
        stream : str
            The stream's name.
        column : str, optional
            One of the columns that `viewable` lists. The default is the first.
        start, stop : float, optional
            The range, in seconds for a recorded signal and in rows for a table.
        bins : int
            The number of bins, up to 10,000.

        Returns
        -------
        Plot
            A line through each bin's minimum and maximum, or through every row if there are few.

        Examples
        --------
        >>> len(labctl.load("sweep.h5").view("envelope", bins=50).series[0].y)
        100
        """
        names, found = self.viewable(stream), self.streams[stream]
        if (column := column or next(iter(names), "")) not in names:
            raise InputError(f"{stream} has no numbers {column!r}; it has {', '.join(names)}")
        rate = self.setup_values.get("sample_rate", 1) if stream == "raw" else 1
        unit = found.units.get(column, "V")
        return view(self.path, stream, column, unit, found.rows, rate, (start, stop), bins)

    def journal(self, *kinds: str) -> list[dict[str, Any]]:
        """Read the run's commands, readings and messages, in their order.

        Parameters
        ----------
        *kinds : str
            The kinds of entry to read, as docs/run-file.md lists them. The default is all.

        Returns
        -------
        list of dict
            Each entry has its `time`, `wall` and `kind`, and the details of that kind.

        Examples
        --------
        >>> labctl.load("sweep.h5").journal("ended")[0]["status"]
        'finished'
        """
        with open_for_reading(self.path) as file:
            return list(journal_entries(file, *kinds))

    def plots(self) -> list[Plot]:
        """Read the plots of the last result.

        Returns
        -------
        list of Plot
            It is empty if the run is still going, or if its program was killed.

        Examples
        --------
        >>> labctl.load("sweep.h5").plots()[0].x.unit
        'Hz'
        """
        with open_for_reading(self.path) as file:
            lines = committed_lines(file, PLOTS)
        try:
            return decode_plots(lines[-1]) if lines else []
        except UNREADABLE as error:
            raise InputError(f"the plots in {self.path} are damaged: {error}") from None

    def _metadata(self) -> dict[str, Any]:
        """Describe the run in types that netCDF can store."""
        names = ("experiment", "status", "sample", "note", "started", "seed")
        return {name: getattr(self, name) for name in names} | {
            "simulated": int(self.simulated),
            "file": str(self.path),
            "parameters": json.dumps(self.parameters),
        }

    def _stream(self, name: str) -> Stream:
        if name not in self.streams:
            raise InputError(f"the run has no stream {name!r}; it has {', '.join(self.streams)}")
        return self.streams[name]


def load(path: str | PathLike[str]) -> Run:
    """Open a run file, finished or still running. If its writer has died, it is repaired first.

    Parameters
    ----------
    path : str or Path
        The run file. If it is damaged or is not a run, InputError says so.

    Returns
    -------
    Run
        The run as it stands now.

    Examples
    --------
    >>> labctl.load("sweep.h5").simulated
    True
    """
    path = user_path(path).absolute()
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    fields, abandoned = read_header(path)
    if abandoned:
        # The writer may have finished and left since that look.
        fields, abandoned = read_header(path)
    if abandoned:
        # In a folder that is read-only or full, the committed rows can still be read.
        with suppress(OSError, InputError):
            repair(path)
    return Run(path=path, **fields)


def load_if_run(path: Path) -> Run | None:
    """Open a file if it is a run, whatever its name. A damaged HDF5 file raises DamagedFile."""
    try:
        return load(path) if path.is_file() and is_hdf5(path) else None
    except DamagedFile:
        raise
    except (InputError, OSError):
        return None


def repair_abandoned() -> list[str]:
    """Repair the files whose writers have died on this computer. Returns a sentence for each."""
    messages = []
    for path in list(open_runs.abandoned()):
        with suppress(InputError):
            status = load(path).status
            if needs_repair(path):
                messages.append(
                    f"{path} was left open, and cannot be repaired yet. Make room for a "
                    "copy of it, and close any program that reads it."
                )
                continue
            if status != "finished":
                messages.append(
                    f"A run was left open, and has been repaired. To go on: labctl resume {path}"
                )
        open_runs.remove(path)
    return messages


def _decoded(values: Any) -> Any:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
