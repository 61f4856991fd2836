"""`labctl.fit_sweep` and `labctl.fit_decay`, as a script calls them."""

import base64
import doctest
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labctl
from labctl.fitting import decay, sweep

F0, Q = 32_000.0, 900.0
RNG = np.random.default_rng(0)
FREQUENCY = np.linspace(31_900, 32_100, 201)
SWEEP = 1 / (1 + 2j * Q * (FREQUENCY / F0 - 1)) + RNG.normal(0, 1e-3, (201, 2)) @ [1, 1j]
TIME = np.arange(20_000) / 400e3
ENVELOPE = np.exp(-np.pi * F0 / Q * TIME) + RNG.normal(0, 1e-3, (20_000, 2)) @ [1, 1j]
OSCILLATION = (ENVELOPE * np.exp(2j * np.pi * F0 * TIME)).real
CASES = {
    "sweep of x and y": (labctl.fit_sweep, FREQUENCY, SWEEP),
    "sweep of amplitudes": (labctl.fit_sweep, FREQUENCY, abs(SWEEP)),
    "oscillation": (labctl.fit_decay, TIME, OSCILLATION),
    "decay of x and y": (lambda *data: labctl.fit_decay(*data, F0), TIME[::100], ENVELOPE[::100]),
    "decay of amplitudes": (lambda *data: labctl.fit_decay(*data, F0), TIME, abs(ENVELOPE)),
}
each_case = pytest.mark.parametrize(("fit", "axis", "response"), CASES.values(), ids=CASES)


@each_case
@pytest.mark.parametrize("kind", [np.array, list, pd.Series, lambda values: values[:, None]])
def test_any_column_of_numbers_is_fitted_and_nothing_is_written(fit, axis, response, kind):
    found = fit(kind(axis), kind(response))
    assert abs(found.q - Q) < 4 * found.q_error < 0.02 * Q
    assert (found.f0, found.warnings) == (pytest.approx(F0, abs=0.1), [])
    assert not any(Path().iterdir())


@each_case
@pytest.mark.parametrize("missing", [np.nan, np.inf, None, np.ma.masked])
def test_a_missing_value_is_left_out_and_named(fit, axis, response, missing):
    values = np.ma.array(response, copy=True) if missing is np.ma.masked else list(response)
    values[97] = missing
    found = fit(axis, values)
    assert found.q == pytest.approx(Q, rel=0.005)
    assert re.match(r"NaN.* in response at 1 of .* index 97", found.warnings[0])
    assert found.warnings[0] in repr(found)


@pytest.mark.parametrize("fit", [labctl.fit_sweep, labctl.fit_decay])
@pytest.mark.parametrize(
    ("axis", "response", "message"),
    [
        (FREQUENCY, SWEEP[1:], "has 201, but response has 200"),
        (FREQUENCY, np.c_[SWEEP.real, SWEEP.imag], r"\(201, 2\).* x \+ 1j \* y"),
        (FREQUENCY, np.nan * SWEEP, "NaN.* 201 of 201"),
        (FREQUENCY, FREQUENCY.astype(str), "response must hold plain numbers"),
        (FREQUENCY, [[1], [2, 3]], "response must be a flat sequence"),
        (SWEEP, FREQUENCY, "swapped"),
        ([], [], "several values"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(fit, axis, response, message):
    with pytest.raises(labctl.InputError, match=message):
        fit(axis, response)


@pytest.mark.parametrize(
    ("fit", "arguments", "message"),
    [
        (labctl.fit_sweep, (abs(SWEEP), FREQUENCY), "swapped"),
        (labctl.fit_sweep, (FREQUENCY, 20 * np.log10(abs(SWEEP))), "dB"),
        (labctl.fit_decay, (TIME[::-1], OSCILLATION), "time must rise"),
        (labctl.fit_decay, (TIME, ENVELOPE, -1), "f0 must be a positive"),
    ],
)
def test_values_that_cannot_be_meant_are_refused(fit, arguments, message):
    with pytest.raises(labctl.InputError, match=message):
        fit(*arguments)


def test_a_sweep_in_random_order_is_fitted():
    order = np.random.default_rng(1).permutation(201)
    assert labctl.fit_sweep(FREQUENCY[order], SWEEP[order]).q == pytest.approx(Q, rel=0.005)


def test_sweeps_that_disagree_are_pooled():
    lines = [1 / (1 + 2j * q * (FREQUENCY / F0 - 1)) for q in (600, 900, 1200)]
    response = np.concatenate([drive * line for drive, line in enumerate(lines, 1)])
    response += np.random.default_rng(2).normal(0, 1e-3, (603, 2)) @ [1, 1j]
    found = labctl.fit_sweep(np.tile(FREQUENCY, 3), response, np.repeat([1, 2, 3], 201))
    assert [row["q"] for row in found.sweeps] == pytest.approx([600, 900, 1200], rel=0.005)
    assert found.q_error > 290
    assert "Q runs from" in found.warnings[-1]


@pytest.mark.parametrize(
    ("experiment", "case", "heading"),
    [
        ("fit-sweep", "sweep of amplitudes", "frequency (Hz)"),
        ("fit-ringdown", "oscillation", "t (s)"),
    ],
)
def test_the_experiment_gives_the_same_results_by_the_same_names(bench, experiment, case, heading):
    fit, axis, response = CASES[case]
    np.savez("data.npz", **{heading: axis, "R (V)": response})
    results, found = bench.run(experiment, file="data.npz").results, fit(axis, response)
    for name in results.keys() - {"columns", "bench_time"}:
        expected = np.nan if results[name] is None else results[name]
        assert getattr(found, name) == pytest.approx(expected, nan_ok=True), name


@pytest.mark.parametrize("case", ["sweep of x and y", "oscillation"])
def test_a_result_prints_briefly_and_draws_itself(case):
    fit, axis, response = CASES[case]
    found, failed = fit(axis, response), fit(axis, np.ones(len(axis)))
    assert re.fullmatch(r"\w+Fit\(f0 = .* Hz, q = [\d.]+ ± .{,70}\)", repr(found))
    assert repr(failed).splitlines()[1].startswith("No fit")
    for each in (found, failed):
        pictures = re.findall(r'base64,([^"]+)', each._repr_html_())
        assert {base64.b64decode(picture)[1:4] for picture in pictures} == {b"PNG"}


@pytest.mark.parametrize("module", [sweep, decay])
def test_the_examples_in_the_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
