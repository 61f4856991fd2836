import numpy as np
import pytest

import labctl
from labctl import Experiment, Levels, Play, Result, Set, tone

EXTRA = {"[setups.beam]": "[setups.beam]\nextra_inputs = ['ai1', 'ai5']"}


class Seen(Result):
    drive: list[float]


class Watched(Experiment):
    def plan(self):
        yield Set(bias=2)
        yield from (Play(tone(50e3, 0.3, 0.06)), Play(Levels([0.2], 1e-3)))

    def analyse(self, recording):
        yield Seen(drive=[float(np.median(abs(unit.extra("ai1").values))) for unit in recording])


@pytest.mark.parametrize("card", ["simulated", "emulated"])
def test_each_input_is_demodulated_logged_and_replayed(bench_file, emulate, card):
    path = bench_file(EXTRA) if card == "simulated" else emulate("daq", "bias").path
    if card == "emulated":
        path.write_text(path.read_text().replace(*next(iter(EXTRA.items()))))
    run = labctl.run(Watched, bench=path, raw=True)
    # The loopback input has the drive, and the spare one nothing.
    assert run.results["drive"] == pytest.approx([0.3, 0.2], rel=0.01)
    assert labctl.replay(run.path, Watched).results["drive"] == run.results["drive"]
    extra = run.read("extra_envelopes")
    np.testing.assert_array_equal(extra["time"], run.read("envelope")["time"])
    assert np.hypot(extra["ai5_x"], extra["ai5_y"]).max() < 1e-3
    assert np.ptp(run.read("raw")["ai1"]) > 100 * np.ptp(run.read("raw")["ai5"])


def test_an_input_that_is_not_recorded_is_named(bench):
    with pytest.raises(labctl.InputError, match="add it to the set-up's extra_inputs"):
        bench.run(Watched)
