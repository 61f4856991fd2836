import math

import pytest

import labctl
from labctl import Ask, Experiment, Measure, Set


class Operator(list):
    """Types the first reply whose key is in the question, and remembers the questions."""

    def __init__(self, **replies):
        self.replies = {key: list(texts) for key, texts in replies.items()}

    def __call__(self, question):
        self.append(question)
        typed = [
            texts for key, texts in self.replies.items() if key in question and "Type" in question
        ]
        return typed[0].pop(0) if typed else ""


class ByHand(Experiment):
    def plan(self):
        yield Ask("Close the lid.")
        yield Set(bias=30, pressure=800, temperature=300, angle=math.pi / 2)
        yield Measure(189_500, 0.5, 0.01)


def test_every_slow_role_can_be_worked_by_hand(bench_file):
    roles = set(labctl.bench.read_bench_file().instruments) - {"daq"}
    operator = Operator(
        yes=["", "Yes"],
        pressure=["8", "8 volts", "-5 mbar", "80 mbar", "8,1 mbar"],
        temperature=["26.85 degC"],
        rms=["10 mV"],
        phase=["-90 deg"],
    )
    with labctl.Bench(bench_file(manual=roles)) as bench:
        run = bench.start(ByHand).wait(operator)
    asked = " ".join(operator)
    for words in ("Close the lid", "slowly to 30 V", "800 Pa (8 mbar)", "to 90 deg", "189.5 kHz"):
        assert asked.count(words) == 1
    assert "that needs a unit" in asked
    assert "beyond the set-up's pressure limit" in asked
    assert "cannot be converted" in asked
    assert run.read("envelope")["y"] == pytest.approx([-0.01 * math.sqrt(2)])
    assert set(run.results["warnings"]) == {
        "The pressure is 810 Pa, not 800 Pa.",
        "Switch the function generator's output off.",
        "Turn the bias slowly down to 0 V and switch it off.",
        "Switch the heater off.",
    }


def test_the_operators_hands_reach_the_simulated_device(bench_file):
    with labctl.Bench(bench_file(manual=["pressure_controller", "stage", "handler"])) as bench:
        settings = {"pressure": 803, "vac": 1, "start": 186e3, "stop": 192e3, "points": 31}
        sweep = bench.start("sweep", **settings).wait(Operator())
        lot = bench.start("accelerometer-test", parts=2).wait(Operator(part=["W3-é", ""]))
    assert sweep.results["q"] == pytest.approx(198.2, rel=0.01)
    assert lot.read("parts")["part"].tolist() == ["W3-é", "P0002"]
    assert lot.results["rejected"] == 0
    assert lot.results["coverage"] is None


def test_with_nobody_to_ask_the_run_ends(bench):
    def nobody(question):
        raise EOFError

    with pytest.raises(labctl.LabctlError, match="needs an operator"):
        bench.start(ByHand, out="run.h5").wait(nobody)
    assert labctl.load("run.h5").status == "failed"


def test_a_knob_left_on_is_never_taken_for_off(bench_file, caplog):
    class Bias(Experiment):
        volts: float

        def plan(self):
            yield Set(bias=self.volts)

    operator = Operator()
    with labctl.Bench(bench_file(manual=["bias"])) as bench:
        bench.start(Bias, volts=30).wait(operator)
        assert "down to 0 V" in caplog.text
        assert bench.start(Bias, volts=0).wait(operator).results["warnings"] == []
    assert "slowly to 0 V" in operator[1]
