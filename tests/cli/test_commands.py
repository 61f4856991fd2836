import json
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import labctl
from labctl.cli import demo, main

LABCTL = [sys.executable, "-m", "labctl"]


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as leaving:
            main(arguments)
        return leaving.value.code, *capsys.readouterr()

    return call


def test_run_show_and_export(cli):
    arguments = "--points", "41", "--vac", "100mV", "--vdc", "-30", "--sample", "[b]A1", "--raw"
    code, out, _ = cli("run", "sweep", *arguments, "--out", "a b/é.h5", "--json")
    printed = json.loads(out)
    assert (code, printed["status"], printed["simulated"]) == (0, "finished", True)
    assert Path(printed["file"]).samefile("a b/é.h5")
    assert printed["results"]["f0"] == pytest.approx(189_146, abs=3)
    assert printed["results"]["jump_up"] is None

    code, out, _ = cli("show", "a b/é.h5", "--journal")
    assert code == 0
    for words in ("simulated", "[b]A1", "100 mV", "82 rows", "counts", "bias.set_voltage(-30.0)"):
        assert words in out
    assert json.loads(cli("show", "a b/é.h5", "--json")[1]) == printed

    assert cli("export", "a b/é.h5", "--out", "points.csv")[0] == 0
    lines = Path("points.csv").read_text().splitlines()
    assert (lines[0][:19], len(lines)) == ("unit,frequency (Hz)", 83)
    assert set(pd.read_csv("points.csv")["labctl_origin"]) == {"simulated"}
    fitted = json.loads(cli("run", "fit-sweep", "--file", "points.csv", "--json")[1])
    assert fitted["simulated"]
    assert fitted["results"]["f0"] == pytest.approx(189_146, abs=3)
    assert "The data in this file is simulated." in fitted["results"]["warnings"]
    table = pd.read_csv("points.csv")
    table.to_excel("points.xlsx", index=False)
    table.to_csv("saved.csv", sep=";", encoding="utf-16", index=False)
    table.drop(columns="labctl_origin").to_csv("real.csv", index=False)
    marked = [
        labctl.run("fit-sweep", file=f).simulated for f in ("points.xlsx", "saved.csv", "real.csv")
    ]
    assert marked == [True, True, False]
    assert cli("export", "a b/é.h5", "--stream", "nodes")[0] == 0
    assert Path("a b/é.nodes.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run sweep --vac 7", "vac: 7 V is beyond the set-up's drive limit of 5 V"),
        ("run sweep --vac 1kHz", "vac: kHz cannot be converted to V"),
        ("run sweep --points nan", "points:"),
        ("run sweep --start 600kHz --stop 700kHz", "at most 500 kHz"),
        ("run sweep --vacc 1", "--vac"),
        ("run digits --binary maybe", "binary:"),
        ("run digits --symbol_time 1us", "at least 5 µs"),
        ("run sweep --out results/", "the folder results/ does not exist"),
        ("run swep", "try accelerometer-test, "),
        ("run missing.py", "missing.py is not a file"),
        ("run sweep --bench missing.toml", "missing.toml"),
        ("--bench real.toml run sweep", "put --bench after"),
        ("show missing.h5", "is not a file"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, arguments, cause):
    code, out, err = cli(*arguments.split(), "--json")
    assert (code, json.loads(out)["status"], json.loads(out)["file"]) == (2, "failed", None)
    assert cause in err
    assert "Traceback" not in err
    assert not list(Path().rglob("*.h5"))


def test_a_scheduler_that_refuses_is_not_waited_for(cli, monkeypatch):
    monkeypatch.setattr("distributed.Client", waiting := Mock())
    with socket.create_server(("127.0.0.1", 0)) as closed_since:
        address = f"tcp://127.0.0.1:{closed_since.getsockname()[1]}"
    code, _, err = cli("run", "qualify", "--scheduler", address)
    assert (code, waiting.called) == (2, False)
    assert f"no scheduler with a worker answers at {address}" in err


def test_any_other_failure_exits_with_1(cli):
    source = "import labctl\nclass Bad(labctl.Experiment):\n  def analyse(self, _): yield 1 / 0\n"
    Path("bad.py").write_text(source)
    code, _, err = cli("run", "bad.py")
    assert (code, err) == (1, "Error: ZeroDivisionError: division by zero (bad.py, line 3)\n")


def test_what_an_experiment_prints_stays_out_of_the_json(cli):
    source = (
        "import labctl\nclass Loud(labctl.Experiment):\n  def analyse(s, _): return print(1) or []"
    )
    Path("loud.py").write_text(source)
    code, out, err = cli("run", "loud.py", "--json")
    assert (code, json.loads(out)["status"], err) == (0, "finished", "1\n")
    Path("typo.py").write_text(source.replace("analyse", "analyze"))
    assert "labctl calls it analyse" in cli("run", "typo.py")[2]


def test_list_and_generated_help(cli):
    listed = cli("list")[1]
    assert all(word in listed for word in ("sweep", "digits", "simulated, keithley-2400, manual"))
    assert "The drive's peak amplitude. Default: 500 mV." in " ".join(
        cli("run", "sweep", "--help")[1].split()
    )


def test_bench_init_writes_a_file_that_opens(cli):
    assert cli("bench", "init")[0] == 0
    assert labctl.bench.read_bench_file("bench.toml").simulated
    assert cli("bench", "init")[0] == 2


def test_demo(cli, monkeypatch):
    monkeypatch.setitem(demo._RUNS["digits"][1], "count", 50)
    code, out, _ = cli("demo")
    runs = [labctl.load(path) for path in Path("runs").iterdir()]
    assert code == 0
    assert {(run.experiment, run.status) for run in runs} == {
        (name, "finished") for name in ("sweep", "digits", "accelerometer-test")
    }
    assert all(str(run.path) in out for run in runs)
    assert "thickness" in out


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("labctl.cli", {"numpy", "pydantic", "pint"}),
        ("labctl_experiments.accelerometer.lot_test", {"torch", "numba", "qtpy"}),
        ("labctl.engine.worker.server, labctl_sim.daq", {"torch", "qtpy", "PySide6"}),
    ],
)
def test_heavy_libraries_load_only_when_used(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not heavy & set(loaded)


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_ends_safe_with_130(eventually, assert_ends_safe):
    command = [*LABCTL, "run", "sweep", "--vdc=5", "--realtime", "--out=run.h5", "--json"]
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=default) as process:
        eventually(lambda: Path("run.h5").exists() and Path("run.h5").stat().st_size > 200_000)
        process.send_signal(signal.SIGINT)
        printed = json.loads(process.communicate()[0])
    run = labctl.load(printed["file"])
    assert (process.returncode, printed["status"], run.status) == (
        130,
        "interrupted",
        "interrupted",
    )
    assert_ends_safe(run)


@pytest.mark.skipif(sys.platform == "win32", reason="a file's size cannot be capped there")
def test_a_file_that_cannot_grow_keeps_what_it_has():
    import resource

    cap = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))
    command = [*LABCTL, "run", "sweep", "--points=2000", "--out=run.h5"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1
    assert "run.h5: File too large" in done.stderr
    run = labctl.load("run.h5")
    assert run.status == "failed"
    assert abs(run.read("envelope")["x"][-100:]).min() > 0
