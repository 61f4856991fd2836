"""Puts the bench's events into words, for the status line and the log."""

from collections import Counter, deque

from labctl.core.events import Connected, Ended, Event, Instruction, Notice, Paused, Started
from labctl.core.units import format_quantity
from labctl.engine import Job, RunQueue

from .session import CONNECTING, Session


def comment_on(session: Session) -> None:
    say, log = session.said.emit, session.logged.emit
    status: deque[str] = deque(maxlen=1)

    def begin(job: Job) -> None:
        log(f"Starting {session.job_name} with seed {job.seed}.", "")

    def describe_scope() -> None:
        if session.scope_tone:
            tone = format_quantity(session.scope_tone, "V")
            session.announce(f"The scope is playing a tone of {tone}.", "warning")
        else:
            session.announce("The scope is listening.")

    def sum_up(queue: RunQueue) -> None:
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
                    say(f"Missing: {', '.join(missing)}. See the Bench page.", "warning")
                elif CONNECTING in status:
                    say("Ready", "quiet")
            case Notice(text, warning):
                log(text, "warning" if warning else "")
                if warning and not session.job:
                    say(text, "warning")
            case Instruction(text):
                session.announced.emit(text, "warning")
            case Started(path):
                say(f"Running {session.job_name}", "")
                log(f"Logging to {path}", "")
            case Ended(how, path, error=None):
                saved = f" Saved as {path.name}" if path else ""
                tone = "good" if how == "finished" else "warning"
                session.announce(f"{how.capitalize()}.{saved}", tone)
            case Paused(True):
                say("Paused, with the drive at zero", "warning")

    session.said.connect(lambda text, tone: status.append(text))
    session.launched.connect(begin)
    session.scope_started.connect(describe_scope)
    session.queue_ended.connect(sum_up)
    session.happened.connect(follow)
