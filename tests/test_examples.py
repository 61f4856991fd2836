"""The examples run, and find the simulated beam's own values."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import labctl
from labctl.devices.beam.model import Beam

EXAMPLES = Path(__file__).parents[1] / "examples"
SOFTENED = Beam().softening(30) ** 0.5
EXPECTED = {
    "characterise.py": ("Q from the decay", pytest.approx(Beam().q(100) * SOFTENED, rel=0.02)),
    "scan_bias_and_pressure.py": ("50 Pa", pytest.approx(Beam().q(50) * SOFTENED, rel=0.02)),
    "drive_by_hand.py": ("Peak in Hz", pytest.approx(Beam().natural_frequency * SOFTENED, abs=30)),
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_a_script(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script))
    words, expected = EXPECTED[script.name]
    assert int(re.search(rf"{words}: (\d+)", capsys.readouterr().out)[1]) == expected


def test_the_plan_passes_its_check(bench):
    (queue := labctl.RunQueue()).add_plan(EXAMPLES / "night.toml")
    *_, longest = labctl.QueueRunner(queue, bench).check().values()
    assert longest.waiting_time > 16 * 60
