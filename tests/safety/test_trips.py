"""The trip watches the whole input, and notices a stuck device."""

import numpy as np
import pytest

import labctl
from labctl import Experiment, Play, Set, tone
from labctl.bench import read_bench_file
from labctl.bench.safety.response_trip import ResponseTrip

BEAM = read_bench_file().setups["beam"]
SCALING, TIME = np.array([0, 1e-3]), np.arange(50_000) / 2e6


def fixed(*steps):
    return type("Fixed", (Experiment,), {"plan": lambda self: iter(steps), "__module__": __name__})


def counts(volts):
    return np.rint(volts / SCALING[1]).astype(np.int16)


def test_a_swing_at_half_the_carriers_frequency_trips(bench_file):
    path = bench_file({'bias = "60 V"': 'bias = "60 V"\nresponse = "0.6 V"'})
    pumped = Play(tone(2 * 189_146, 4.5, 0.3))
    with labctl.Bench(path) as bench:
        free = bench.run(fixed(Set(pressure=5, bias=30), pumped), allow_pull_in=True, raw=True)
        assert np.hypot(*map(free.read("envelope").get, "xy")).max() < 0.2
        with pytest.raises(labctl.Tripped, match="beyond 600 mV"):
            bench.run(fixed(Set(pressure=5, bias=30), pumped))


def test_a_device_that_is_already_stuck_trips_the_next_run(bench_file):
    pull_in = fixed(Set(bias=30), Play(tone(189_500, 9.8, 0.02)))
    with labctl.Bench(bench_file({'drive = "5 V"': 'drive = "10 V"'})) as bench:
        bench.run(pull_in, allow_pull_in=True)
        with pytest.raises(labctl.Tripped, match="stuck"):
            bench.run("sweep", points=21, vac=0.05)


def test_noise_and_a_stated_offset_are_no_reason_to_trip():
    limits = BEAM.limits.model_copy(update={"response": 0.5})
    noisy = counts(2 + np.random.default_rng(0).normal(0, 0.3, len(TIME)))
    stated = BEAM.model_copy(update={"limits": limits, "offset": 2.0})
    ResponseTrip(stated, armed=True).check_input(noisy, SCALING)
    with pytest.raises(labctl.Tripped, match="`offset`"):
        ResponseTrip(stated.model_copy(update={"offset": 0.0}), True).check_input(noisy, SCALING)


@pytest.mark.parametrize(("decay_time", "is_stuck"), [(2e-5, True), (2.5e-3, False)])
def test_an_ac_coupled_response_that_collapses_under_a_steady_drive_trips(decay_time, is_stuck):
    time = np.arange(200) * 5e-5
    amplitude = 3 * np.exp(-np.maximum(time - 3e-3, 0) / decay_time)
    trip = ResponseTrip(BEAM, armed=True)
    trip.check_rows("envelope", {"time": time, "x": amplitude, "y": 0 * time})
    if is_stuck:
        with pytest.raises(labctl.Tripped, match="fell at once"):
            trip.check_input(counts(0 * TIME), SCALING)
    else:
        trip.check_input(counts(0 * TIME), SCALING)
