"""What a scan shows: its results against what it scans, as far as it has got."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import InstanceOf

from labctl.core.plots import Axis, Bars, Line, Plot, Points, Series, Tiles
from labctl.core.results import Result

from .axes_and_ranges import Scanned, ScanOptions
from .table import ScanTable

_SHOWN = 2
_MOST_PLOTS = 12


class ScanResult(Result):
    points: int
    """The number of points that are done."""
    failed: int
    """Points without a number among their results."""
    warnings: list[str]

    table: InstanceOf[ScanTable]
    options: InstanceOf[ScanOptions]
    live: InstanceOf[Result] | None

    @classmethod
    def of(cls, table: ScanTable, options: ScanOptions, live: Result | None = None) -> Self:
        warnings = list(table.warnings)
        if unknown := [n for n in _asked(options) if table.results and n not in table.results]:
            warnings.append(f"There is no result {unknown[0]}; try {', '.join(table.results)}.")
        counts: dict[str, Any] = {"points": table.done, "failed": table.failed}
        return cls(**counts, warnings=warnings, table=table, options=options, live=live)

    def plots(self) -> Sequence[Plot]:
        """While it runs, the last one is that of the point in hand."""
        results = self.table.results
        errors = {f"{name}_error" for name in results}
        filled = (n for n in results if n not in errors and np.isfinite(results[n]).any())
        usual = sorted(filled, key=self.table.counts.__contains__)
        names = [name for name in _asked(self.options) if name in results] or usual[:_SHOWN]
        is_map = self.options.scan_design == "grid" and len(self.table.axes) > 1
        draw, share = self._maps if is_map else self._trends, _MOST_PLOTS // max(len(names), 1)
        plots = [plot for name in names for plot in draw(name, max(share, 1))]
        return [*plots, *(self.live.plots()[:1] if self.live else ())]

    def _trends(self, name: str, most: int) -> Iterator[Plot]:
        table, done = self.table, slice(self.points)
        values, y = table.results[name][done], Axis(name, table.units[name])
        error = table.results.get(f"{name}_error")
        bars = {} if error is None else {"low": values - error[done], "high": values + error[done]}
        for axis in table.axes[:most]:
            title, scanned = f"{name} against {axis.name}", table.scanned[axis.name]
            x, along = _placed(axis, scanned)
            if len(table.axes) > 1:
                yield Plot(title, [Points(x[done], values, "", **bars)], along, y)
            elif scanned.dtype.kind in "fi":
                series: list[Series] = [
                    Points(x[done], values, "", **bars),
                    Line(x[done], values, guide=True),
                ]
                yield Plot(title, series, along, y)
            else:
                yield Plot(title, [Bars(list(map(str, scanned[done])), values)], Axis(axis.name), y)

    def _maps(self, name: str, most: int) -> Iterator[Plot]:
        """Over the first two axes, with a map for each of the latest values of the others."""
        table = self.table
        (x, across), (y, up) = (_placed(a, table.scanned[a.name]) for a in table.axes[:2])
        begun = [key for key, rows in table.layers.items() if rows[0] < max(self.points, 1)]
        label = f"{name} ({unit})" if (unit := table.units[name]) else name
        for key in begun[-most:]:
            rows = table.layers[key]
            tiles = Tiles(x[rows], y[rows], table.results[name][rows], label)
            yield Plot(f"{name} at {key}" if key else name, [tiles], across, up)


def _asked(options: ScanOptions) -> list[str]:
    return [name.strip() for name in options.scan_show.split(",") if name.strip()]


def _placed(axis: Scanned, values: NDArray[Any]) -> tuple[NDArray[Any], Axis]:
    """Text and flags stand at 0, 1, 2 and so on, which the label explains."""
    if values.dtype.kind in "fi":
        return values, Axis(axis.name, axis.spec.unit, log=axis.log and values.min() > 0)
    names, places = np.unique(values, return_inverse=True)
    return places, Axis(f"{axis.name}: " + ", ".join(f"{n} {x}" for n, x in enumerate(names)))
