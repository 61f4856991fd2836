"""`labctl bench` writes, checks and emulates a bench, and makes it safe."""

import re
import signal
import time
from contextlib import closing
from pathlib import Path

import click

from labctl.core.errors import InputError, InstrumentError

from .shared import PATH, Outcome, json_option

_given_bench = click.argument("given", type=PATH, metavar="[FILE]", required=False)
_bench_option = click.option(
    "--bench", type=PATH, metavar="FILE", help="The bench file. Default: simulated."
)
_FAULT = re.compile(r"(\w+):([\w-]+)(?:@(\d{1,9}))?")


@click.group()
def bench() -> None:
    """Write, check or emulate a bench, or make it safe."""


@bench.command()
@click.option("--out", type=PATH, metavar="FILE", default="bench.toml", show_default=True)
@click.option("--real", is_flag=True, help="For real instruments, with the limits left to you.")
def init(out: Path, real: bool) -> None:
    """Write a commented bench file: the simulated bench's, or a form for your own."""
    from labctl.bench.config.bench_file import template_text
    from labctl.storage.atomic_files import new_text_file

    with new_text_file(out) as file:
        file.write(template_text("real" if real else "simulated"))
    if real:
        click.echo(f"Wrote {out}. Fill it in, then try it: labctl bench check --bench {out}")
    else:
        click.echo(f"Wrote {out}, the simulated bench. For real instruments, add --real.")


@bench.command()
@_given_bench
@_bench_option
@json_option
@click.pass_obj
def check(outcome: Outcome, given: Path | None, bench: Path | None, json: bool) -> None:
    """Report each instrument's identity and state. No output moves."""
    from labctl.bench import read_bench_file
    from labctl.bench.instruments.backend import Unattended
    from labctl.bench.instruments.health_check import survey
    from labctl.bench.instruments.locks import Holder, InstrumentLocks
    from labctl.bench.instruments.rack import Rack

    from .printing import print_event, print_survey

    file = read_bench_file(bench or given)
    with (
        InstrumentLocks(file, Holder.this_program()),
        closing(Rack(file, Unattended(print_event), lambda kind, text: None)) as rack,
    ):
        findings = survey(rack)
    outcome.simulated = file.simulated
    outcome.results = {role: vars(found) for role, found in findings.items()}
    print_survey(file, findings)
    _repair_runs()
    if failing := [role for role, found in findings.items() if found.problems]:
        raise InstrumentError(f"not ready: {', '.join(failing)}")
    outcome.status = "finished"


@bench.command()
@_given_bench
@_bench_option
def safe(given: Path | None, bench: Path | None) -> None:
    """Switch the drives off, ramp the bias down, and switch the heater off."""
    from labctl.bench.config.bench_file import read_bench_file, read_for_rescue
    from labctl.bench.safety.safe_state import rescue
    from labctl.core.events import Notice

    from .printing import print_event

    file, left_out = read_for_rescue(path) if (path := bench or given) else (read_bench_file(), [])
    for text in left_out:
        print_event(Notice(text, warning=True))
    failures = rescue(file, print_event)
    _repair_runs()
    if failures or left_out:
        raise InstrumentError("not every output could be made safe. Switch those off by hand.")
    if file.path:
        click.echo(f"{file.name}: every output that labctl can reach is off.")
    else:
        click.echo(
            "This was the simulated bench. NO REAL INSTRUMENT WAS TOUCHED: give --bench FILE."
        )


def _repair_runs() -> None:
    from labctl.storage import repair_abandoned

    for text in repair_abandoned():
        click.echo(text, err=True)


@bench.command()
@click.option("--out", type=PATH, metavar="FILE", default="emulated.toml", show_default=True)
@click.option("--bench", type=PATH, metavar="FILE", help="Emulate this bench file's instruments.")
@click.option("--card", type=click.Choice(["6366", "6363", "6212", "6115"]), default="6366")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="ROLE:KIND[@N]",
    help="Inject a fault, at once or after N messages: bias:already-on, daq:underflow@20.",
)
def emulate(out: Path, bench: Path | None, card: str, faults: tuple[str, ...]) -> None:
    """Serve emulated instruments on this computer, until Ctrl-C.

    FILE becomes a bench file that reaches them through the real drivers. If it already is one, its
    set-ups are kept, unless --bench gives others.
    """
    from labctl.bench import read_bench_file
    from labctl.core.plugins import plugins
    from labctl.storage.atomic_files import replace_text_file

    source = read_bench_file(bench).text if bench else None
    if out.exists() and out.stat().st_size:
        if not re.search(r"(?m)^emulator\b", out.read_text("utf-8", "replace")):
            raise InputError(f"{out} already exists, and is never overwritten")
        source = source or read_bench_file(out).text
    with plugins("simulator")["emulation"].load()(source, card, str(bench or out)) as emulation:
        for fault in faults:
            if not (found := _FAULT.fullmatch(fault.lower())):
                raise InputError(f"write a fault as ROLE:KIND or ROLE:KIND@N, not {fault!r}")
            emulation.inject(found[1], found[2].replace("-", "_"), int(found[3] or 0))
        # A shell starts a job in the background with Ctrl-C ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            replace_text_file(out, emulation.text)
            click.echo("Serving the emulators until Ctrl-C. In another terminal, try:")
            click.echo(f"  labctl bench check --bench {out}\n  labctl run sweep --bench {out}")
            while True:
                time.sleep(1)
        except KeyboardInterrupt:
            click.echo("Stopped.")
