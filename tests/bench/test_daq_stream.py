"""The stream from drive to nodes, through a DAQ whose input is its own output."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labctl import Carrier, Demodulator, Levels, Play
from labctl.bench import Playback, Played, Task
from labctl.bench.acquirers.daq_stream import DaqStream
from labctl.core.events import Block
from labctl.core.recorded import concatenate
from labctl.devices.beam.setup import BeamSetup

RATE, VOLTS_PER_COUNT = 2e6, 1e-4
AMPLITUDES = np.random.default_rng(0).uniform(0, 3, (3, 9))


class Loopback:
    def __init__(self, delay):
        self.queue = np.zeros(delay)

    def configure(self, *wiring):
        pass

    start = make_safe = lambda self: None

    def scaling(self):
        return [(0.0, VOLTS_PER_COUNT)]

    def rails(self):
        return -32768, 32767

    def write(self, samples):
        self.queue = np.concatenate([self.queue, samples[0]])

    def read(self, count):
        volts, self.queue = self.queue[:count], self.queue[count:]
        return np.rint(volts / VOLTS_PER_COUNT).clip(-32768, 32767).astype(np.int16)[None]


def record(drives, block=50_000, first_sample=0, delay=3, stated_delay=None, **options):
    stated = delay if stated_delay is None else stated_delay
    limits = {"drive": 5, "bias": 0}
    setup = BeamSetup(device="beam", limits=limits, resonance=1, q=1, delay=stated / RATE)
    playback = Playback({"daq": Loopback(delay)}, lambda: 0.0, Mock(), Mock())
    stream = DaqStream(setup, playback, first_sample)
    stream.block = block
    tasks = (Task(Play(drive, **options), n, closes=True) for n, drive in enumerate(drives))
    streams, played = {}, []
    for item in stream.play(tasks):
        if isinstance(item, Block):
            streams.setdefault(item.stream, []).append(item.columns)
        elif isinstance(item, Played):
            played.append(item)
    return {name: concatenate(blocks) for name, blocks in streams.items()} | {"played": played}


def images(symbol_samples=315.637):
    return [Carrier(189_500, row, symbol_samples / RATE) for row in AMPLITUDES]


def assert_same(found, expected):
    for stream in ("envelope", "nodes"):
        for name, column in expected[stream].items():
            np.testing.assert_allclose(found[stream][name], column, rtol=0, atol=2e-4)
        np.testing.assert_array_equal(found[stream]["time"], expected[stream]["time"])


@settings(max_examples=15)
@given(st.integers(40, 9000))
def test_the_block_size_leaves_no_trace(block):
    assert_same(record(images(), block), record(images()))


@pytest.mark.parametrize("first_sample", [2**31 - 4000, 2**32 - 4000])
def test_passing_2_to_the_31_samples_leaves_no_trace(first_sample):
    assert_same(record(images(), 1000, first_sample), record(images()))


@pytest.mark.parametrize("symbol_samples", [400, 400.37, 1234.5678])
def test_each_node_sits_at_the_end_of_its_symbol(symbol_samples):
    nodes = record(images(symbol_samples))["nodes"]
    flat = AMPLITUDES.ravel()
    assert nodes["unit"].tolist() == [0] * 9 + [1] * 9 + [2] * 9
    np.testing.assert_allclose(nodes["drive"], flat, rtol=1e-6)
    np.testing.assert_allclose(nodes["time"] * RATE, symbol_samples * np.arange(1, 28), atol=0.501)
    # A centred window on a step sees half of each side.
    expected = (flat + np.append(flat[1:], 0)) / 2
    np.testing.assert_allclose(np.hypot(nodes["x"], nodes["y"]), expected, atol=0.05)


def test_a_stated_delay_is_taken_out_of_the_phase():
    # Sampled at the clock's edge, the compensated output leads by half a sample.
    envelope = record([Carrier(189_500, [2], 1e-3)], delay=4, stated_delay=3.5)["envelope"]
    middle = complex(envelope["x"][10], envelope["y"][10])
    assert middle == pytest.approx(2 / np.sinc(189_500 / RATE), abs=1e-3)


def test_levels_come_back_sample_for_sample():
    found = record([Levels([1, -2], [10 / RATE, 15 / RATE])], block=4)
    np.testing.assert_allclose(found["signal"]["volts"], [1] * 10 + [-2] * 15)
    start = found["played"][0].first_sample
    assert found["raw"]["counts"][start - 1 : start + 1].tolist() == [0, 10_000]


def test_clipping_is_counted_in_its_own_play():
    drives = [Levels([volts], 20 / RATE) for volts in (1, 4, -4, 3)]
    played = record(drives, block=14)["played"]
    assert [each.clipped.get("ai0", 0) for each in played] == [0, 20, 20, 0]


@settings(max_examples=10)
@given(st.integers(500, 60_000))
def test_demodulators_find_the_harmonics_of_a_clipped_sine_whatever_the_block_size(block):
    """The input clips at 3.2767 V. The harmonics of such a wave have a closed form."""
    wanted = [
        Demodulator("third", harmonic=3, bandwidth=300, rate=2000),
        Demodulator("fifth", frequency="100 kHz"),
    ]
    found = record([Carrier(20e3, [5], 0.02)] * 2, block, demodulators=wanted)
    angle = np.arcsin(3.2767 / 5)
    for name, n, rows in (("third", 3, 80), ("fifth", 5, 800)):
        terms = np.sin((n - 1) * angle) / (n - 1) + np.sin((n + 1) * angle) / (n + 1)
        stream = found[f"demodulator_{name}"]
        amplitude = np.hypot(stream["x"], stream["y"])[rows // 4 : -rows // 4]
        assert len(stream["time"]) == rows
        np.testing.assert_allclose(amplitude, abs(2 * 5 / (np.pi * n) * terms), rtol=0.02)
