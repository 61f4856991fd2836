import math

import pytest

from labctl import Carrier, InputError, Levels, LoadPart, Measure, Play, Set, Wait, tone
from labctl.bench import read_bench_file
from labctl.bench.safety.limits import StepChecker

FILE = read_bench_file()
BEAM = FILE.setups["beam"]


def check_action(action, setup, roles):
    StepChecker(setup, roles).check(action)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Set(bias=60.001), "bias limit of 60 V"),
        (Set(bias=-61), "bias limit of -60 V"),
        (Set(bias=math.nan), "bias limit"),
        (Set(pressure=0), "pressure limit"),
        (Set(temperature=25), "temperature limit"),
        (Set(angle=90), "angle limit"),
        (Play(Carrier(190e3, [1, -5.01, 1], 1e-3)), "drive limit of 5 V"),
        (Play(tone(499e3, 5, 1e-3)), "steps would reach 5.55 V"),
        (Play(Levels([6], 1e-3)), "drive limit"),
        (Play(Levels([[1], [1]], 1e-3)), "2 outputs"),
        (Play(tone(600e3, 1, 1e-3)), "at most 500 kHz"),
        (Play(tone(math.nan, 1, 1e-3)), "frequency"),
        (Play(tone(190e3, 1, 1e-6)), "a symbol must be at least 5 µs"),
        (Measure(190e3, 7, 0.1), "drive limit"),
        (Wait(math.inf), "a wait"),
        (LoadPart(-2), "index"),
        (tone(190e3, 1, 1e-3), "such as Set and Play"),
    ],
)
def test_is_refused(action, message):
    with pytest.raises(InputError, match=message):
        check_action(action, BEAM, FILE.instruments)


def test_the_limit_itself_is_allowed_but_a_missing_instrument_is_not():
    check_action(Play(tone(190e3, 5, 1e-3)), BEAM, ["daq"])
    check_action(Set(bias=-60), BEAM, ["bias"])
    with pytest.raises(InputError, match="needs pressure_controller"):
        check_action(Set(pressure=100), BEAM, ["pressure_gauge"])
