"""Fuzzing: each parser reads damaged and generated inputs, and must refuse or read them right."""

import argparse
import multiprocessing
import os
import random
import time
import traceback
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from .fuzz_targets import TARGETS
from .measuring import megabytes_of, report

# For one input of at most 100 kB. The time is that of the processor, so a busy host is no hang.
MOST_SECONDS, MOST_MEGABYTES = 10, 1500


def try_input(target, number):
    """Whether it was accepted. The number fixes the input, so a finding can be repeated."""
    return target(random.Random(number))


def try_inputs(name, folder, number, accepted, findings):
    with chdir(folder):
        target, seen = TARGETS[name](), set()
        # Libraries complain of each damaged file.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        while True:
            try:
                accepted.value += try_input(target, number.value)
            except BaseException as error:  # A panic in a library of Rust is no Exception.
                frames = traceback.extract_tb(error.__traceback__)
                last = [each for each in frames if "site-packages" not in each.filename][-1]
                kind = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
                if kind not in seen:
                    seen.add(kind)
                    findings.send((kind, f"input {number.value}: {str(error)!a:.300}"))
            number.value += 1


def fuzz(name, minutes, first):
    """In another process, which is replaced when an input hangs it, fills it or crashes it."""
    context = multiprocessing.get_context("spawn")
    number, accepted = context.RawValue("q", first), context.RawValue("q", 0)
    heard, told = context.Pipe(duplex=False)
    end, findings, used = time.monotonic() + 60 * minutes, {}, 0.0

    def record(kind, example):
        if kind not in findings:
            print(f"  {name}: {kind}, {example}", flush=True)
        findings[kind] = example

    with TemporaryDirectory() as folder:
        while time.monotonic() < end:
            child = context.Process(target=try_inputs, args=(name, folder, number, accepted, told))
            child.start()
            process, fault = psutil.Process(child.pid), ""
            current, since, seconds, family = number.value, 0.0, 0.0, [process]
            try:
                while not fault and time.monotonic() < end:
                    while heard.poll(0.25):
                        record(*heard.recv())
                    with suppress(psutil.Error):
                        family = [process, *process.children(True)]
                        seconds = sum(sum(each.cpu_times()[:4]) for each in family)
                        if number.value != current:
                            current, since = number.value, seconds
                        if seconds - since > MOST_SECONDS:
                            fault = "a hang"
                        if megabytes_of(process) > MOST_MEGABYTES:
                            fault = "too much memory"
                    if not child.is_alive():
                        fault = f"a crash with status {child.exitcode}"
            finally:
                for each in reversed(family):
                    with suppress(psutil.Error):
                        each.kill()
                child.join()
            used += seconds
            if fault:
                record(f"{fault} at input {number.value}", "and its process was replaced")
                number.value += 1
    tried = number.value - first
    report(
        f"{name}: {minutes:g} min, {used / 60:.1f} of them on a core",
        f"{tried:,} inputs, {accepted.value:,} accepted, {len(findings)} findings",
        "no finding",
        tried > 0 and not findings,
    )


def main(options):
    for name in TARGETS:
        fuzz(name, options.minutes, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzzing", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    parser.add_argument("--input", type=int, help="try only this one, and leave its file here")
    given = parser.parse_args()
    if given.input is None:
        fuzz(given.target, given.minutes, given.first)
    else:
        print("accepted" if try_input(TARGETS[given.target](), given.input) else "refused")
