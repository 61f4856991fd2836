"""The reservoir's tasks on the simulated bench, each beside its controls."""

import tempfile
import time
from pathlib import Path

import numpy as np
from reservoirpy.nodes import Reservoir

import labctl
from labctl.bench.config.bench_file import template_text
from labctl.reservoir import States, cross_validate
from labctl.reservoir import task as tasks
from labctl.reservoir.datasets import media_data
from labctl.reservoir.task import delayed

from .measuring import report

SEEDS = (11, 12, 13, 14)
SPOKEN = Path(__file__).parents[2] / "shared/data/timeseries/fsdd_subset.zip"
ENDS = ("", "_without_cubic", "_without_device")


def show(what, runs, metric, *target):
    device, linear, control = (np.mean([r.results[metric + end] for r in runs]) for end in ENDS)
    style = ".1%" if metric == "accuracy" else ".3f"
    text = f"{device:{style}}; no cubic {linear:{style}}; no device {control:{style}}"
    report(what, text, *(target and (target[0], target[1](device, control))))


def network_states(task, nodes, window, segments, **settings):
    network, states = Reservoir(nodes, seed=0, **settings), States()
    for sample in task.samples:
        steps = network.run(delayed(2 * sample - 1, window))
        network.reset()
        if segments:
            parts = np.array_split(np.repeat(steps, segments, axis=0), segments)
            steps = np.concatenate([part.mean(axis=0) for part in parts])[np.newaxis]
        states.add(steps[task.layout.washout :])
    return states


def network(tuning, task, nodes, window, segments=0, spared=0):
    """With the same readout and folds, and the best of 24 settings on the tuning data."""
    grid = [
        {"window": each, "sr": sr, "input_scaling": scale, "lr": leak, "bias": 0.2}
        for each in sorted({1, window})
        for sr in (0.5, 0.9)
        for scale in (0.05, 0.3, 1.0)
        for leak in (0.4, 1.0)
    ]

    def score(data, settings, fold):
        states = network_states(data, nodes, segments=segments, **settings)
        return cross_validate(states, data, fold)[0]

    best = min(grid, key=lambda settings: score(tuning, settings, tuning.folds(3)).loss)
    value = score(task, best, task.folds(10, np.arange(len(task.targets)) < spared)).value
    report(f"  reservoirpy, {nodes} nodes", f"{value:.3f}")


def main(options):
    with tempfile.TemporaryDirectory() as folder, labctl.Bench() as bench:

        def run(experiment, on=bench, seed=SEEDS[0], **settings):
            return on.run(experiment, seed=seed, out=folder, **settings)

        tuned, paper = (
            [run("digits", seed=s, protocol=p) for s in SEEDS] for p in ("tuned", "paper")
        )
        show("digits, tuned", tuned, "accuracy", "95.5%", lambda ours, _: ours >= 0.955)
        report("  each draw", ", ".join(f"{r.results['accuracy']:.1%}" for r in tuned))
        report("  bench time an image", f"{tuned[0].results['bench_time'] / 1000:.3f} s", "0.28 s")
        show("digits, paper", paper, "accuracy")
        harsh = Path(folder, "harsh.toml")
        harsh.write_text(template_text() + '[setups.beam.simulation]\nreadout = "harsh"\n', "utf-8")
        with labctl.Bench(harsh) as other:
            show(
                "digits, tuned, harsh readout", [run("digits", other, s) for s in SEEDS], "accuracy"
            )

        rng, draw = np.random.default_rng(0), np.random.default_rng([SEEDS[0]])
        show("NARMA-10", [run("reservoir")], "nmse", "half", lambda ours, line: ours < line / 2)
        network(tasks.narma10(4000, rng), tasks.narma10(4000, draw), 200, 20)
        parity = [run("reservoir", task="parity")]
        show("Parity of order 3", parity, "accuracy", "100%", lambda ours, _: ours == 1)
        network(tasks.parity(4000, rng, 3), tasks.parity(4000, draw, 3), 50, 1)
        show("Memory capacity", [run("reservoir", task="memory")], "capacity")
        if SPOKEN.exists():
            settings = run("tune-reservoir", file=SPOKEN).path
            show("Spoken digits", [run("reservoir", file=SPOKEN, settings=settings)], "accuracy")
            task = media_data(SPOKEN).task.shuffled()
            network(task.first(task.tuning_rows), task, 150, 5, 4, task.tuning_rows)

        start = time.perf_counter()
        settings = run("tune-reservoir").path
        taken = time.perf_counter() - start
        report("tune-reservoir", f"{taken:.0f} s", "300 s", taken < 300)
        show("  digits with its settings", [run("digits", settings=settings)], "accuracy")

        for name, readout in (("tuned", tuned[0]), ("paper", paper[0])):
            cases = ((295, True), (298, True), (298, False))
            results = [
                run("classify", readout=readout.path, count=1000, temperature=t, track=on).results
                for t, on in cases
            ]
            same, tracked, untracked = (each["accuracy"] for each in results)
            text = f"{same:.1%}; 3 K warmer {tracked:.1%}; untracked {untracked:.1%}"
            report(f"classify, {name}", text, "one point", tracked > same - 0.01)
            report("  its mean confidence", f"{results[0]['mean_confidence']:.1%}")
