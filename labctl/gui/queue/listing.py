"""The queue as a table, with what each waiting run will take."""

from collections.abc import Callable
from pathlib import Path

from labctl.core.errors import explain
from labctl.core.units import format_duration, format_quantity
from labctl.engine import Preview, QueuedRun, QueueRunner, RunQueue

from ..background import Lane
from ..session import Session
from ..table import STATUS_TONES, Heading, Table
from ..widgets import label, say


class Listing(Table[QueuedRun]):
    def __init__(self, session: Session) -> None:
        super().__init__(self._headings(), key=lambda run: run.id)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.when_empty = "To add a run, fill in its form on the Experiment page and press Queue."
        self.total = label(wrap=True)
        self._session, self._checking = session, Lane(self, self._refuse)
        self._checker: QueueRunner | None = None
        self.forget()

    def forget(self) -> None:
        self._previews: dict[str, Preview | None] = {}
        self._checked: list[object] = []

    def show_queue(self, queue: RunQueue) -> None:
        self.show_records(queue.runs)
        waiting = [(run.id, run.carry) for run in self.records if run.status == "waiting"]
        # During the night the runs that are left have not changed, and need no second look.
        is_known = bool(self._session.runner) and all(id in self._previews for id, _ in waiting)
        if is_known or not waiting:
            self._checking.cancel()
            self._show_total({})
        elif waiting != self._checked:
            if self._checker:
                self._checker.stop()
            self._checker = QueueRunner(queue, self._session.bench)
            self._checking.run(self._checker.check, self._show_total)
            say(self.total, "Checking…", "quiet")
        self._checked = list(waiting)

    def _headings(self) -> list[Heading]:
        def foreseen(name: str) -> Callable[[QueuedRun], str]:
            def text(run: QueuedRun) -> str:
                found = self._previews.get(run.id)
                return found.readable()[name].partition(" (")[0] if found else ""

            return text

        return [
            Heading("", 36, lambda run: str(self.records.index(run) + 1), lambda _: "quiet"),
            Heading("Experiment", 150, lambda run: "↳ " * run.carry + Path(run.experiment).name),
            Heading("Settings", 440, _settings),
            Heading("Bench time", 110, foreseen("bench time")),
            Heading("Peak voltage", 110, foreseen("peak voltage")),
            Heading("Status", 90, lambda run: run.status, lambda r: STATUS_TONES.get(r.status, "")),
            Heading(
                "File, or what went wrong",
                200,
                lambda run: run.error or Path(run.path).name,
                lambda run: "danger" if run.error else "quiet",
            ),
        ]

    def _show_total(self, previews: dict[str, Preview | None]) -> None:
        self._previews |= previews
        self.viewport().update()
        waiting = [self._previews.get(run.id) for run in self.records if run.status == "waiting"]
        known = [found for found in waiting if found]
        seconds = format_duration(sum(each.bench_time + each.waiting_time for each in known))
        size = format_quantity(sum(each.disk_bytes for each in known), "B", 2)
        text = f"{len(waiting)} waiting: about {seconds} on the bench, and {size} on the disk."
        if later := len(waiting) - len(known):
            text += f" That leaves out {later} that can be checked only when it is their turn."
        say(self.total, text if waiting else "Nothing is waiting.", "quiet")

    def _refuse(self, error: Exception) -> None:
        say(self.total, f"The queue cannot start: {explain(error)}", "danger")


def _settings(run: QueuedRun) -> str:
    scan = run.settings.get("scan", {})
    scanned = (
        {f"scan {name}": values for name, values in scan.items()} if isinstance(scan, dict) else {}
    )
    others = {k: value for k, value in run.settings.items() if k != "scan" or not scanned}
    return ", ".join(f"{name} {value}" for name, value in (scanned | others).items()) or "defaults"
