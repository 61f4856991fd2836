import json
import subprocess
import sys
from pathlib import Path

import pytest

from labctl.cli import main

LABCTL = [sys.executable, "-m", "labctl"]


def labctl(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code, *capsys.readouterr()


def test_emulate_serves_a_file_that_check_reads_without_moving_an_output(capsys, eventually):
    faults = ["--fault", "bias:already-on", "--fault", "pressure_gauge:no-sensor"]
    with subprocess.Popen([*LABCTL, "bench", "emulate", "--out", "é b.toml", *faults]) as server:
        try:
            eventually(Path("é b.toml").exists)
            code, text, error = labctl(capsys, "bench", "check", "é b.toml")
            found = json.loads(labctl(capsys, "bench", "check", "--bench", "é b.toml", "--json")[1])
        finally:
            server.terminate()
    assert (code, error) == (1, "Error: not ready: pressure_gauge\n")
    assert "OUTPUT ON: 8.5 V" in text
    assert "no sensor" in text
    assert (found["simulated"], found["results"]["bias"]["live_output"]) == (True, "8.5 V")
    code, _, error = labctl(capsys, "bench", "check", "é b.toml")
    assert code == 1
    assert "Start `labctl bench emulate" in error


def test_check_tries_the_card_on_each_set_up(capsys, emulate):
    code, text, _ = labctl(capsys, "bench", "check", emulate("daq", card="6212").path)
    assert code == 1
    assert "for set-up beam: the NI USB-6212" in text
    assert "for set-up accelerometer" not in text


def test_emulate_refuses_another_file_and_an_unknown_fault(capsys):
    assert labctl(capsys, "bench", "init", "--real")[0] == 0
    form = Path("bench.toml").read_text()
    assert labctl(capsys, "bench", "emulate", "--out", "bench.toml")[0] == 2
    assert Path("bench.toml").read_text() == form
    code, _, error = labctl(capsys, "bench", "emulate", "--fault", "bias:melt")
    assert code == 2
    assert "it has silence, late, partial, drop" in error
    assert not Path("emulated.toml").exists()
