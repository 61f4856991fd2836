"""Puts the bench's events into words for the status line, and shows the log."""

import html
from collections import Counter, deque
from datetime import datetime

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QPlainTextEdit

from labctl.core.events import Connected, Ended, Event, Instruction, Notice, Paused, Started
from labctl.core.units import format_quantity
from labctl.engine import Job, RunQueue

from .session import CONNECTING, Session
from .theme import COLOURS

_LINES = 1000


def connect_status_messages(session: Session) -> None:
    show_status, log = session.status_changed.emit, session.logged.emit
    status: deque[str] = deque(maxlen=1)

    def begin(job: Job) -> None:
        log(f"Starting {session.job_name} with seed {job.seed}.", "")

    def describe_scope() -> None:
        if session.scope_tone:
            tone = format_quantity(session.scope_tone, "V")
            session.announce(f"The scope is playing a tone of {tone}.", "warning")
        else:
            session.announce("The scope is listening.")

    def summarise(queue: RunQueue) -> None:
        counts = Counter(run.status for run in queue.runs)
        words = ", ".join(f"{count} {status}" for status, count in counts.items())
        tone = "good" if list(counts) == ["finished"] else "warning"
        session.announce(f"The queue has ended: {words}.", tone)

    def follow(event: Event) -> None:
        match event:
            case Connected(_, missing):
                log(f"Connected to {session.bench.file.name}.", "")
                for role, why in missing.items():
                    log(f"{role} is missing: {why}", "danger")
                if missing and not session.live:
                    show_status(f"Missing: {', '.join(missing)}. See the Bench page.", "warning")
                elif CONNECTING in status:
                    show_status("Ready", "quiet")
            case Notice(text, warning):
                log(text, "warning" if warning else "")
                if warning and not session.job:
                    show_status(text, "warning")
            case Instruction(text):
                session.announced.emit(text, "warning")
            case Started(path):
                show_status(f"Running {session.job_name}", "")
                log(f"Logging to {path}", "")
            case Ended(how, path, error=None):
                saved = f" Saved as {path.name}" if path else ""
                tone = "good" if how == "finished" else "warning"
                session.announce(f"{how.capitalize()}.{saved}", tone)
            case Paused(True):
                show_status("Paused, with the drive at zero", "warning")

    session.status_changed.connect(lambda text, tone: status.append(text))
    session.launched.connect(begin)
    session.scope_started.connect(describe_scope)
    session.queue_ended.connect(summarise)
    session.happened.connect(follow)


class LogView(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=_LINES)
        self._lines: deque[tuple[datetime, str, str]] = deque(maxlen=_LINES)

    def add(self, text: str, tone: str = "") -> None:
        self._lines.append((datetime.now(), text, tone))
        self._show(*self._lines[-1])

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.document().characterCount() > 1:
            self.clear()
            for line in self._lines:
                self._show(*line)
        super().changeEvent(event)

    def _show(self, when: datetime, text: str, tone: str) -> None:
        self.appendHtml(
            f'<span style="color:{COLOURS["quiet"]}">{when:%H:%M:%S}</span>&nbsp; '
            f'<span style="color:{COLOURS[tone or "text"]}">{html.escape(text)}</span>'
        )
