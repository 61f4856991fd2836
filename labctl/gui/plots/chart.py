"""Draws one Plot, and keeps how the user has zoomed it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QEvent, QObject, QPointF, Qt, Signal
from qtpy.QtWidgets import QFrame, QLabel, QSizePolicy

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Bars, Image, Line, Plot, Points, Series, Tiles

from ..theme import COLOURS
from ..widgets import column
from .axes import UnitAxis
from .cursors import Cursors, describe, nearest
from .downsampling import axis_positions, downsampled
from .series_artists import (
    ColourBar,
    ImageArtist,
    TilesArtist,
    artist_for,
)

Span = tuple[float, float]
# Qt cannot scale a view much beyond this.
_FARTHEST = 1e100


class Chart(QFrame):
    pressed = Signal()
    double_clicked = Signal()
    right_clicked = Signal()
    read_out = Signal(str)
    """It carries the cursors' reading, or else that of the point under the mouse."""
    zoomed = Signal()

    def __init__(self, plot: Plot) -> None:
        """Later plots must have the same kinds of series, and the same axes but for their spans."""
        super().__init__()
        self.setObjectName("chart")
        # Charts share their grid equally, whatever their titles and ticks ask for.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.plot = self._overview = plot
        self.logs = {"x": plot.x.log, "y": plot.y.log}
        self.is_zoomed = False
        self._height: Span | None = None
        self.cursors: Cursors | None = None
        self.heading = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.heading.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.axis_items = {"bottom": UnitAxis("bottom"), "left": UnitAxis("left")}
        self.canvas = pg.PlotWidget(
            background=COLOURS["panel"], enableMenu=False, axisItems=self.axis_items
        )
        self.canvas.setAcceptDrops(False)
        self.setLayout(layout := column(self.heading, (self.canvas, 1), spacing=0))
        layout.setContentsMargins(2, 2, 2, 2)
        self._item, self.box = self.canvas.getPlotItem(), self.canvas.getViewBox()
        self._item.hideButtons()
        self._item.layout.setContentsMargins(1, 6, 12, 1)
        self.box.disableAutoRange()
        self.artists = [artist_for(series, n) for n, series in enumerate(plot.series)]
        for n, artist in enumerate(self.artists):
            for item in artist.items:
                self.box.addItem(item, ignoreBounds=True)
                item.setZValue(_depth(plot.series[n]))
        self._bar = self._adapt(plot)
        self.box.sigRangeChangedManually.connect(self._zoom)
        self.canvas.scene().sigMouseMoved.connect(self._hover)
        self.canvas.scene().sigMouseClicked.connect(self._click)
        self.canvas.viewport().installEventFilter(self)

    def draw(self, plot: Plot, overview: Plot | None = None) -> None:
        """`overview` is the downsampled plot, if the caller has made it in the background."""
        self.plot, self._overview = plot, overview or downsampled(plot)
        self.heading.setVisible(bool(plot.title or plot.series[1:]))
        self._paint()

    def as_seen(self) -> Plot:
        """Return the whole plot, on the axes that the user has chosen."""
        axes = []
        ranges = self.box.viewRange()
        for axis, log, span in zip(
            (self.plot.x, self.plot.y), self.logs.values(), ranges, strict=True
        ):
            seen = tuple(10.0 ** np.clip(span, -300, 300)) if log else tuple(span)
            usual = axis.span if log == axis.log else None
            axes.append(replace(axis, log=log, span=seen if self.is_zoomed else usual))
        return replace(self.plot, x=axes[0], y=axes[1])

    def can_be_log(self, which: str) -> bool:
        fixed = Image | Bars if which == "x" else Image
        return not any(isinstance(series, fixed) for series in self.plot.series)

    def set_log(self, which: str, log: bool) -> None:
        self.logs[which] = log
        had_cursors = self.cursors is not None
        self.show_cursors(False)
        self.show_all()
        self.show_cursors(had_cursors)

    def forget_zoom(self) -> None:
        self.is_zoomed, self._height = False, None

    def show_all(self) -> None:
        self.forget_zoom()
        self._paint()
        self.zoomed.emit()

    def show_cursors(self, shown: bool) -> None:
        if self.cursors:
            self.cursors.remove()
        self.cursors = Cursors(self.box, self.artists, self.report_cursors) if shown else None
        self.report_cursors()

    def report_cursors(self) -> None:
        self.read_out.emit(self.cursors.reading(self.as_seen()) if self.cursors else "")

    def discard(self) -> None:
        self.hide()
        self.deleteLater()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.Wheel):
            self.pressed.emit()
        return False

    def _adapt(self, plot: Plot) -> ColourBar | None:
        kinds = {kind for kind in (Bars, Image, Tiles) for s in plot.series if isinstance(s, kind)}
        is_map = bool(kinds & {Image, Tiles})
        self._item.showGrid(x=not is_map and Bars not in kinds, y=not is_map, alpha=0.3)
        if Image in kinds:
            self.box.invertY()
            self._item.showAxis("left", bool(plot.y.label))
            self._item.showAxis("bottom", bool(plot.x.label))
        # A wafer is round.
        is_place = plot.x.unit == plot.y.unit and (plot.x.unit == "m" or plot.x.label in ("", "x"))
        self.box.setAspectLocked(Image in kinds or (Tiles in kinds and is_place))
        for series, artist in zip(plot.series, self.artists, strict=True):
            if isinstance(artist, ImageArtist | TilesArtist) and _has_scale(series):
                return ColourBar(self._item, artist.colours)
        return None

    def _paint(self) -> None:
        seen = self.as_seen()
        is_usual = (seen.x, seen.y) == (self.plot.x, self.plot.y)
        shown = self._overview if is_usual else downsampled(seen)
        for artist, series in zip(self.artists, shown.series, strict=True):
            artist.draw(series, shown)
            if isinstance(series, Bars):
                self.axis_items["bottom"].name_places(series.names)
            if self._bar and isinstance(artist, ImageArtist | TilesArtist):
                self._bar.show(Axis(series.label), *artist.levels)
        self.axis_items["bottom"].describe(seen.x)
        self.axis_items["left"].describe(seen.y)
        if not self.is_zoomed:
            across = _span(seen.x, [artist.extent.x for artist in self.artists])
            up = _span(seen.y, [artist.extent.y for artist in self.artists])
            self._frame(across, up)
        if self.cursors:
            self.cursors.refresh()

    def _frame(self, across: Span, up: Span) -> None:
        """The height stays while the data nearly fills it, so that a noisy trace holds still."""
        if self._height:
            low, high = self._height
            if low <= up[0] and up[1] <= high and up[1] - up[0] > 0.75 * (high - low):
                up = self._height
        self._height = up
        margin = 0.02 * (up[1] - up[0])
        self.box.setRange(xRange=across, yRange=(up[0] - margin, up[1] + margin), padding=0.02)

    def _zoom(self) -> None:
        self.is_zoomed = True
        self._paint()
        self.zoomed.emit()

    def _hover(self, where: QPointF) -> None:
        point = self.box.mapSceneToView(where)
        if not self.cursors and (pick := nearest(self.artists, self.box, point.x(), point.y())):
            name = self.plot.series[pick.series].label
            self.read_out.emit(f"{name}  {describe(pick, self.as_seen())}".strip())

    def _click(self, click: Any) -> None:
        if click.button() == Qt.MouseButton.RightButton:
            self.right_clicked.emit()
        elif click.double():
            self.double_clicked.emit()
        elif self.cursors:
            point = self.box.mapSceneToView(click.scenePos())
            self.cursors.place(point.x(), point.y())


def _depth(series: Series) -> int:
    """A fit is drawn in front of its data, and a map behind everything else."""
    if isinstance(series, Line):
        return 3 if series.guide else 2
    return 1 if isinstance(series, Points) else 0


def _has_scale(series: Series) -> bool:
    return not series.names if isinstance(series, Tiles) else bool(series.label)


def _span(axis: Axis, extents: list[Floats]) -> Span:
    places = axis_positions(axis.span, axis) if axis.span else np.concatenate([[np.nan], *extents])
    places = np.clip(places[np.isfinite(places)], -_FARTHEST, _FARTHEST)
    low, high = (float(places.min()), float(places.max())) if places.size else (0.0, 1.0)
    if high - low > max(1e-12 * abs(high), 1 / _FARTHEST):
        return low, high
    margin = 0.5 if axis.log or abs(low) < 1 / _FARTHEST else abs(low) / 20
    return low - margin, high + margin
