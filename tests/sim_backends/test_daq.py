import math
from unittest.mock import Mock

import numpy as np
import pytest

from labctl import Experiment, InputError, Play, Set, tone
from labctl.bench import read_bench_file
from labctl.bench.instruments.rack import Rack
from labctl.core.errors import GapError


def started(samples, path=None, realtime=False):
    file = read_bench_file(path)
    rack = Rack(file, Mock(), Mock())
    rack.simulator.mount("beam", file.setups["beam"], 1, realtime)
    rack["daq"].configure(2e6, ["ao0"], ["ai0"], 10)
    rack["daq"].write(np.array([samples], float))
    rack["daq"].start()
    return rack


def test_noise_is_20_mv_whatever_the_block_size():
    whole = started(np.zeros(60_000))["daq"].read(60_000)
    daq = started(np.zeros(60_000))["daq"]
    np.testing.assert_array_equal(np.hstack([daq.read(n) for n in (7, 40_000, 19_993)]), whole)
    assert whole.std() * daq.scaling()[0][1] == pytest.approx(0.02, rel=0.02)


def test_feedthrough_is_1_percent_and_one_sample_late(bench_file):
    path = bench_file(add="[setups.beam.simulation]\nnoise = 0\ngain = 0\n")
    daq = started([0, 4, 0, 0], path)["daq"]
    np.testing.assert_allclose(daq.read(4)[0] * daq.scaling()[0][1], [0, 0, 0.04, 0], atol=2e-4)


def test_an_empty_queue_is_a_gap():
    with pytest.raises(GapError):
        started(np.zeros(100))["daq"].read(101)


def test_in_real_time_a_late_writer_underflows(eventually):
    rack = started(np.zeros(100), realtime=True)
    eventually(lambda: rack.simulator.lag() > 1e-3)
    with pytest.raises(GapError):
        rack["daq"].write(np.zeros((1, 10**6)))


def test_a_misspelt_simulation_key_is_named(bench_file):
    with pytest.raises(InputError, match=r"setups\.beam\.simulation\.noize"):
        started([0], bench_file(add="[setups.beam.simulation]\nnoize = 0\n"))


class Steady(Experiment):
    def plan(self):
        yield Set(pressure=100, bias=30)
        yield Play(tone(189_300, 1, 0.06))


def test_the_whole_bench_shows_the_tabled_displacement(bench):
    envelope = bench.run(Steady, seed=1).read("envelope")
    volts = complex(envelope["x"][-300:-10].mean(), envelope["y"][-300:-10].mean())
    travel = (volts - 0.01) / 5
    assert abs(travel) == pytest.approx(0.19253, rel=0.005)
    assert math.degrees(np.angle(travel)) == pytest.approx(-24.5, abs=0.5)
