import csv
from pathlib import Path

import pandas as pd
import pytest

import labctl


@pytest.fixture
def write():
    def to_file(columns, name="table.csv", **options):
        pd.DataFrame(columns).to_csv(name, index=False, **options)
        return name

    return to_file


@pytest.fixture
def read():
    return lambda name: list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


@pytest.fixture
def study():
    """Runs without a worker, and builds the plots too."""

    def run(name, **settings):
        shown = []
        with labctl.Bench(connect=False, listener=shown.append) as bench:
            finished = bench.run(name, seed=1, **settings)
        live = [event for event in shown if isinstance(event, labctl.events.Live)]
        run.plots = {plot.title: plot for plot in live[-1].result.plots()}
        run.warnings = " ".join(finished.results["warnings"])
        return finished

    return run
