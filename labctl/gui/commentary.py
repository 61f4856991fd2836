"""Puts the bench's events into words, for the status line and the log."""

from labctl.core.events import Connected, Event, Instruction, Notice, Paused, Started
from labctl.engine import Job

from .session import Session


def comment_on(session: Session) -> None:
    say, log = session.said.emit, session.logged.emit

    def begin(job: Job) -> None:
        log(f"Starting {session.job_name} with seed {job.seed}.", "")

    def follow(event: Event) -> None:
        match event:
            case Connected(_, missing):
                log(f"Connected to {session.bench.file.name}.", "")
                for role, why in missing.items():
                    log(f"{role} is missing: {why}", "danger")
                if missing and not session.live:
                    say(f"Missing: {', '.join(missing)}. See the Bench page.", "warning")
                elif not session.live:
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
            case Paused(True):
                say("Paused, with the drive at zero", "warning")

    session.launched.connect(begin)
    session.happened.connect(follow)
