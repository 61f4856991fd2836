"""A grid of charts with their legends, and the tools that act on the one clicked last."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyqtgraph as pg
from qtpy.QtCore import QEvent, Qt, QTimer, Signal
from qtpy.QtGui import QAction, QCursor
from qtpy.QtWidgets import QGridLayout, QMenu, QSizePolicy, QWidget

from labctl.core.errors import explain
from labctl.core.plots import Line, Plot, Tiles
from labctl.report import on_shared_scales

from ..background_task import BackgroundTask
from ..theme import set_tone, theme_in_use
from ..widgets import OneLine, action, as_widget, column, label, menu_button, row, tool_button
from .chart import Chart
from .downsampling import downsampled
from .series_artists import category_colour, colour_of

_HINT = "Drag to pan, scroll to zoom, double-click to enlarge."
Keys = list[tuple[str, str, str]]
"""Each key has a text in colour, that colour, and the plain text that follows."""
_MOST_KEYS = 12
_LONGEST_KEY = 60


class PlotView(QWidget):
    export_asked = Signal(object, str, bool)
    """It carries the plot as it is seen, the file's suffix, and whether the data is simulated."""
    zoomed = Signal()

    def __init__(self, with_tools: bool = True) -> None:
        """Without the row of tools, the right mouse button still offers them."""
        super().__init__()
        self.charts: list[Chart] = []
        self.current: Chart | None = None
        self.simulated = False
        self.when_empty = "There are no plots."
        self.task = BackgroundTask(self, self._cannot_draw, live=True)
        self._shapes: list[object] = []
        self._theme = theme_in_use()
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        self.message = label(tone="quiet", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._heading, self._badge = OneLine("heading"), label("SIMULATED", "badge")
        self.reading = label(tone="quiet")
        self.reading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.reading.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.tools = {
            "cursors": self._tool(
                "Cursors", "C", "Drag A and B, or click on points", self._cursors
            ),
            "x": self._tool("Log x", "X", "A logarithmic x axis", partial(self._log, "x")),
            "y": self._tool("Log y", "Y", "A logarithmic y axis", partial(self._log, "y")),
            "box": self._tool("Box zoom", "Z", "Drag a box to zoom, not to pan", self._set_drag),
            "all": self._tool("Show all", "A", "Undo the zoom", self._show_all, checkable=False),
            "enlarge": self._tool("Enlarge", "E", "Show this plot alone", self._arrange),
        }
        self.exports = QMenu("Export", self)
        for suffix in (".png", ".svg", ".csv"):
            self.exports.addAction(f"{suffix[1:].upper()}…", partial(self._export, suffix))
        self.export = menu_button("Export", self.exports)
        self.buttons = {name: tool_button(each) for name, each in self.tools.items()}
        top = as_widget(row((self._heading, 1), *self.buttons.values(), self.export, spacing=1))
        self._charts = as_widget(self._grid)
        self._grid.setContentsMargins(0, 0, 0, 0)
        foot = as_widget(row((self.reading, 1), self._badge))
        self._badge.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setLayout(column(top, (self.message, 1), (self._charts, 1), foot, spacing=2))
        self._with_tools, self._foot = with_tools, foot
        top.setVisible(with_tools)
        self.set_origin("", False)
        self.show_message("")

    def set_origin(self, heading: str, simulated: bool) -> None:
        self._heading.setText(heading.upper())
        self._badge.setVisible(simulated and self._with_tools)
        self.simulated = simulated

    def show_message(self, text: str) -> None:
        """Show a sentence in place of plots."""
        self.task.cancel()
        self.draw([])
        self.message.setText(text)

    def start_afresh(self) -> None:
        """The next plots are of other data, to which the zoom does not apply."""
        self.task.cancel()
        for chart in self.charts:
            chart.forget_zoom()

    def draw_later(self, make: Callable[[], Sequence[Plot]]) -> None:
        """Make and downsample the plots in the background, so that their size costs nothing."""

        def prepare() -> tuple[Sequence[Plot], list[Plot]]:
            plots = on_shared_scales(make())
            return plots, [downsampled(plot) for plot in plots]

        self.task.run(prepare, lambda prepared: self.draw(*prepared))

    def draw(self, plots: Sequence[Plot], overviews: Sequence[Plot] = ()) -> None:
        """A chart stays, with its zoom and its cursors, for as long as its plot keeps its shape."""
        try:
            self._make_charts(plots)
            for n, chart in enumerate(self.charts):
                chart.draw(plots[n], overviews[n] if overviews else None)
            self._show_headings()
        except Exception as error:
            self._cannot_draw(error)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.charts:
            # Qt crashes if widgets are made while it restyles the others.
            QTimer.singleShot(0, self, self._recolour)
        super().changeEvent(event)

    def _show_menu(self) -> None:
        """Show the menu after a click, and not on the press that begins a drag."""
        (menu := QMenu(self)).addActions([*self.tools.values(), self.exports.menuAction()])
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(QCursor.pos())

    def _recolour(self) -> None:
        if self.charts and self._theme != theme_in_use():
            self._shapes = [None] * len(self.charts)
            self.draw([chart.plot for chart in self.charts])

    def _tool(
        self, text: str, key: str, about: str, does: Callable[[], None], checkable: bool = True
    ) -> QAction:
        made = action(self, text, does, key)
        made.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        made.setToolTip(f"{about} ({key})")
        made.setCheckable(checkable)
        return made

    def _make_charts(self, plots: Sequence[Plot]) -> None:
        shapes = [_shape(plot) for plot in plots]
        if not plots:
            self.message.setText(self.when_empty)
        elif shapes == self._shapes:
            return
        old, charts = list(zip(self._shapes, self.charts, strict=True)), []
        for shape, plot in zip(shapes, plots, strict=True):
            same = next((n for n, (was, _) in enumerate(old) if was == shape), None)
            charts.append(self._chart(plot) if same is None else old.pop(same)[1])
        for _, chart in old:
            chart.discard()
        self.charts, self._shapes, self._theme = charts, shapes, theme_in_use()
        self.message.setVisible(not charts)
        self._charts.setVisible(bool(charts))
        if self.current not in charts:
            self.tools["enlarge"].setChecked(False)
        self._select(self.current if self.current in charts else next(iter(charts), None))
        self._arrange()
        self._set_drag()

    def _chart(self, plot: Plot) -> Chart:
        chart = Chart(plot)
        chart.pressed.connect(partial(self._select, chart))
        chart.double_clicked.connect(self.tools["enlarge"].trigger)
        chart.right_clicked.connect(self._show_menu)
        chart.read_out.connect(partial(self._read_out, chart))
        chart.zoomed.connect(self.zoomed)
        return chart

    def _arrange(self) -> None:
        while self._grid.takeAt(0):
            pass
        alone = self.tools["enlarge"].isChecked()
        shown = [chart for chart in self.charts if chart is self.current or not alone]
        columns = 1 if len(shown) < 3 else 2 if len(shown) < 7 else math.ceil(len(shown) ** 0.5)
        for n, chart in enumerate(shown):
            # The first plot matters most, and takes the cells that are left over.
            spare = -len(shown) % columns
            down, across = divmod(n + spare * bool(n), columns)
            self._grid.addWidget(chart, down, across, 1, 1 if n else 1 + spare)
        for chart in self.charts:
            chart.setVisible(chart in shown)
        self._show_headings()

    def _show_headings(self) -> None:
        """A legend that charts in a row share is shown once."""
        before: Keys = []
        for chart in (chart for chart in self.charts if not chart.isHidden()):
            keys = legend(chart.plot)
            chart.heading.setText(heading(chart.plot.title, [] if keys == before else keys))
            before = keys or before

    def _select(self, chart: Chart | None) -> None:
        self.current = chart
        for each in self.charts:
            set_tone(each, "current" if each is chart and len(self.charts) > 1 else "")
        for does in (*self.tools.values(), self.exports.menuAction()):
            does.setEnabled(chart is not None)
        self.export.setEnabled(chart is not None)
        self.tools["enlarge"].setEnabled(len(self.charts) > 1)
        self.tools["cursors"].setChecked(bool(chart and chart.cursors))
        for which in "xy":
            self.tools[which].setChecked(bool(chart and chart.logs[which]))
            self.tools[which].setEnabled(bool(chart and chart.can_be_log(which)))
        if chart:
            chart.report_cursors()
        else:
            self.reading.setText("")
            self._foot.setVisible(self._with_tools)

    def _read_out(self, chart: Chart, text: str) -> None:
        has_cursors = bool(self.current and self.current.cursors)
        if chart is self.current or not has_cursors:
            self.reading.setText(text or _HINT)
            set_tone(self.reading, "value" if has_cursors else "quiet")
            self._foot.setVisible(self._with_tools or has_cursors)

    def _cursors(self) -> None:
        if self.current:
            self.current.show_cursors(self.tools["cursors"].isChecked())

    def _log(self, which: str) -> None:
        if self.current:
            self.current.set_log(which, self.tools[which].isChecked())

    def _set_drag(self) -> None:
        mode = pg.ViewBox.RectMode if self.tools["box"].isChecked() else pg.ViewBox.PanMode
        for chart in self.charts:
            chart.box.setMouseMode(mode)

    def _show_all(self) -> None:
        if self.current:
            self.current.show_all()

    def _export(self, suffix: str) -> None:
        if self.current:
            self.export_asked.emit(self.current.as_seen(), suffix, self.simulated)

    def _cannot_draw(self, error: Exception) -> None:
        self.show_message(f"These plots cannot be drawn. {explain(error)}")


def _shape(plot: Plot) -> object:
    kinds = [(type(s), getattr(s, "guide", False), bool(s.label)) for s in plot.series]
    return replace(plot.x, span=None), replace(plot.y, span=None), kinds


def legend(plot: Plot) -> Keys:
    keys = []
    for n, series in enumerate(plot.series):
        if isinstance(series, Tiles):
            keys += [("■", category_colour(k), name) for k, name in enumerate(series.names)]
        elif series.label and len(plot.series) > 1:
            if isinstance(series, Line) and series.guide:
                keys.append(("- -", colour_of(series, n), series.label))
            else:
                keys.append((series.label, colour_of(series, n), ""))
    if len(keys) > _MOST_KEYS:
        keys[_MOST_KEYS:] = [("", "", f"and {len(keys) - _MOST_KEYS} more")]
    return keys


def heading(title: str, keys: Keys) -> str:
    """Return the title and the legend as HTML. They stand above the chart, and cover no data."""
    parts = (
        f'<nobr><span style="color:{colour}">{html.escape(symbol[:_LONGEST_KEY])}</span> '
        f"{html.escape(text[:_LONGEST_KEY])}</nobr>"
        for symbol, colour, text in keys
    )
    return "&nbsp;&nbsp; ".join([f"<b>{html.escape(title)}</b>", *parts])
