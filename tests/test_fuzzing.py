"""The first inputs of benchmarks/fuzzing.py, which checks each parser's properties."""

from importlib import import_module
from pathlib import Path
from random import Random

import pytest

INPUTS = {"tables": 300, "ranges": 3000, "formulas": 3000, "plans": 400, "bench_files": 400}


# NumPy and the libraries that read files warn of each damaged input.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("parser", INPUTS)
def test_any_input_is_read_right_or_refused(parser, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    attempt = import_module("benchmarks.fuzz_targets").TARGETS[parser]()
    assert {attempt(Random(number)) for number in range(INPUTS[parser])} == {True, False}
