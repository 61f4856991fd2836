"""select-variables on synthetic tables: the paper's cases, its size, and mlxtend."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import ShuffleSplit
from sklearn.neural_network import MLPRegressor

from labctl.core.threads import one_thread
from labctl.studies.examples import six_of_many
from labctl.studies.selection import search_exhaustively, select
from labctl.studies.selection_data import SelectionData, encode_inputs, encode_targets

from .measuring import report

SEEDS = range(1, 11)
RELEVANT = {0, 1, 2, 3, 4, 5}


def selection_data(v, y, given):
    others = np.array([n for n in range(v.shape[1]) if n not in given])
    inputs = (encode_inputs(v.T[some], [0] * len(some), len(v)) for some in (others, given))
    return SelectionData(*inputs, encode_targets([y], [0])), others


def selected(v, y, given, rng):
    """The selection, and the order of the mask's own scores."""
    data, others = selection_data(v, y, given)
    found = select(data, rng)
    return set(others[found.selected]), others[np.argsort(-found.scores.mean(axis=0))].tolist()


def cases(rng):
    v = rng.random((5000, 15))
    y = six_of_many(v)
    kept, order = selected(v, y, [0], rng)
    yield "Given v1: v2 to v6", kept == set(order[:5]) == RELEVANT - {0}
    kept, order = selected(v, y, [1], rng)
    right = kept == RELEVANT - {1} and set(order[:2]) == {2, 3} and order[4] == 0
    yield "Given v2: v3 and v4 first, v1 fifth", right
    kept, order = selected(v, y, [1, 2], rng)
    yield "Given v2 and v3: v4 first", kept == RELEVANT - {1, 2} and order[0] == 3
    kept, order = selected(np.column_stack([v[:, :6], v[:, 0] ** 2, v[:, 7:]]), y, [6], rng)
    yield "Given v7 = v1^2: v1 dropped", kept == set(order[:5]) == RELEVANT - {0}
    kept, _ = selected(np.column_stack([v, v[:, 3]]), y, [0], rng)
    yield "One of two duplicates", kept in ({1, 2, 3, 4, 5}, {1, 2, 15, 4, 5})
    kept, _ = selected(v, y + rng.standard_normal(5000), [1], rng)
    yield "Given v2, with noise of unit variance", kept == RELEVANT - {1}
    for rows in (50, 500, 5000):
        kept, _ = selected(v[:rows], rng.standard_normal(rows), [0], rng)
        yield f"Nothing from {rows:,} rows of noise", not kept


def against_mlxtend():
    """It gets the paper's head and the number to select. labctl always uses five folds."""
    rng = np.random.default_rng(1)
    v = rng.random((5000, 15))
    y = six_of_many(v) + rng.standard_normal(5000)
    stamps = [time.process_time()]
    for _ in range(5):
        ours, _ = selected(v, y, [1], rng)
        stamps.append(time.process_time())
    taken = np.median(np.diff(stamps))
    model = MLPRegressor(hidden_layer_sizes=(128, 64), early_stopping=True, random_state=1)
    z, wanted = (v - v.mean(axis=0)) / v.std(axis=0), (y - y.mean()) / y.std()
    for name, folds in (
        ("one split", ShuffleSplit(1, test_size=0.2, random_state=1)),
        ("5 folds", 5),
    ):
        start = time.process_time()
        peer = SequentialFeatureSelector(model, 6, fixed_features=(1,), cv=folds).fit(z, wanted)
        ratio, theirs = (time.process_time() - start) / taken, set(peer.k_feature_idx_) - {1}
        right = [len(each & RELEVANT) for each in (ours, theirs)]
        found = f"{taken:.1f} s, {ratio:.0f} times; {right[0]} of 5 right, mlxtend {right[1]}"
        met = ratio >= 10 and right[0] >= right[1] and ours <= RELEVANT
        report(f"Against mlxtend with {name}", found, "10 times", met)


def against_exhaustive_search():
    rng = np.random.default_rng(1)
    v = rng.random((5000, 11))
    data, _ = selection_data(v, six_of_many(v), [0])
    kept, start = select(data, rng).selected, time.process_time()
    errors = search_exhaustively(data, 5, rng)
    place = sorted(errors, key=errors.get).index(tuple(sorted(kept))) + 1
    found = f"{place} of {len(errors)}, in {time.process_time() - start:.0f} s"
    report("Its place in an exhaustive search", found, "1", place == 1)


def large_table(path):
    """Nine parts of 100,000 tests each, with numbers, steps and text."""
    rng = np.random.default_rng(1)
    v = rng.random((900_000, 13))
    table = pd.DataFrame(v, columns=[f"v{n}" for n in range(1, 14)])
    part, mode = np.arange(len(v)) // 100_000, rng.integers(3, size=len(v))
    table["v11"] = rng.integers(16, size=len(v))
    table["v12"] = np.array(["fast", "slow", "typical"])[mode]
    table["v13"] = np.char.add("DUT", part.astype(str))
    table["y"] = six_of_many(v) + 0.5 * (part % 3) + rng.standard_normal(len(v))
    table.to_csv(path, index=False, float_format="%.6f")


def at_the_papers_size():
    with tempfile.TemporaryDirectory() as folder:
        large_table(file := Path(folder, "tests.csv"))
        command = [sys.executable, "-P", "-m", "labctl", "run", "select-variables", "--json"]
        options = [f"--file={file}", "--target=y", "--given=v1", f"--out={folder}", "--seed=1"]
        start, memory, used = time.perf_counter(), 0, 0
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with psutil.Popen([*command, *options], **pipes) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    memory = max(memory, process.memory_info().rss)
                    used = sum(process.cpu_times()[:2])
                time.sleep(0.01)
            taken, results = time.perf_counter() - start, json.load(process.stdout)["results"]
    found = f"{taken:.0f} s ({used:.0f} s of CPU), {memory / 1e9:.2f} GB"
    report("900,000 rows of 13, from a CSV", found, "60 s, 2 GB", taken < 60 and memory < 2e9)
    right = set(results["selected"]) == {"v2", "v3", "v4", "v5", "v6", "v13"}
    report("  selected", ", ".join(results["selected"]), "the 6 that act", right)


def main(options):
    warnings.filterwarnings("ignore", module="sklearn")
    with one_thread(with_torch=True):
        outcomes = [dict(cases(np.random.default_rng(seed))) for seed in SEEDS]
        for name in outcomes[0]:
            right = sum(each[name] for each in outcomes)
            report(name, f"{right} of {len(SEEDS)} tables", "all", right == len(SEEDS))
        against_mlxtend()
        against_exhaustive_search()
    at_the_papers_size()
