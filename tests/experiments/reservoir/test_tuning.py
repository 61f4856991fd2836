import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import labctl
from labctl.core.events import Live

PARITY = {"task": "parity", "count": 500, "trials": 40, "nodes": 20, "seed": 1}


def test_tuning_finds_settings_for_another_beam(bench_file):
    other = '[setups.beam.model]\nnatural_frequency = "200 kHz"\n'
    with labctl.Bench(bench_file(add=other)) as bench:
        tuned = bench.run("tune-reservoir", verify=2, start=190e3, stop=205e3, **PARITY)
        found = bench.run("reservoir", task="parity", count=1000, settings=tuned.path, seed=2)
        with pytest.raises(labctl.InputError, match="another kind of data"):
            bench.run("digits", settings=tuned.path)
    assert found.results["accuracy"] > 0.97
    trials = tuned.read("trials")
    assert np.nanmean(trials["score"][32:40]) > np.nanmean(trials["score"][:16]) + 0.1
    assert abs(tuned.results["frequency"] - 198_200) < 3500
    assert trials["on_bench"].tolist() == [0] * 41 + [1] * 2
    assert trials["vac"].max() <= 4
    assert trials["sample_time"].max() <= 0.04
    assert tuned.results["score"] == pytest.approx(tuned.results["score_on_twin"], abs=0.02)


def test_rows_that_chose_the_settings_are_never_tested_on(bench):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 150))
    pd.DataFrame({"x": x, "y": y, "z": x * y}).to_csv("data.csv", index=False)
    data = {"file": "data.csv", "task": "table", "target": "z", "nodes": 12, "seed": 1}
    tuned = bench.run("tune-reservoir", trials=5, verify=1, **data)
    tested = bench.run("reservoir", settings=tuned.path, **data).read("estimates")["sample"]
    assert len(tested) == 100
    grown = pd.DataFrame({"x": [2, *x[::-1]], "y": [0, *y[::-1]]}).assign(z=lambda d: d.x * d.y)
    grown.to_csv("grown.csv", index=False)
    again = bench.run("reservoir", settings=tuned.path, **data | {"file": "grown.csv"})
    assert set(152 - again.read("estimates")["sample"].astype(int)) == {151, *tested.astype(int)}
    # Whatever the tested rows hold, the tuner comes to the same.
    z = np.where(np.isin(np.arange(1, 151), tested.astype(int)), 9.5, x * y)
    pd.DataFrame({"x": x, "y": y, "z": z}).to_csv("data.csv", index=False)
    assert labctl.replay(tuned.path, file="data.csv").results == tuned.results


def test_a_cluster_that_loses_a_worker_finds_the_same(listener):
    local = labctl.run("tune-reservoir", verify=0, **PARITY)
    with ExitStack() as stack:
        quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", **quiet))
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1"]
        command += [
            "--host=127.0.0.1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ]
        workers = [stack.enter_context(subprocess.Popen(command)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        events, bench = listener, stack.enter_context(labctl.Bench(listener=listener))
        job = bench.start("tune-reservoir", verify=0, scheduler=address, **PARITY)
        events.wait_for(Live)
        workers[0].kill()
        assert len(events.of(Live)) < 40
        remote = job.wait()
        (done,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert done >= 20
    np.testing.assert_equal(remote.read("trials"), local.read("trials"))


def test_digits_against_the_drive_up_to_pull_in(bench):
    run = bench.run("digits-vs-drive", count=60, points=4, verify=1, seed=1)
    points = run.read("points")
    assert (points["vac"].tolist(), run.results["pull_in"]) == ([0.25, 0.98, 3.8, 15], 15)
    assert run.read("plays")["peak"].max() <= 4
    (measured,) = np.flatnonzero(np.isfinite(points["measured"]))
    assert points["measured"][measured] == pytest.approx(points["accuracy"][measured], abs=0.07)


def test_binary_digits_against_q(bench):
    run = bench.run("digits-vs-q", count=60, points=2, q_to=400, verify=2, seed=1)
    points = run.read("points")
    assert points["q"] == pytest.approx(1 / (1 / 20_000 + points["pressure"] / 162_160), rel=0.03)
    assert points["q"] == pytest.approx([100, 400], rel=0.01)
    assert points["measured"] == pytest.approx(points["accuracy"], abs=0.07)
