import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest

import labctl
from labctl.core.recorded import Column
from labctl.storage import BackgroundWriter, Header, create_run, export_csv
from labctl.storage.writer import RunWriter

SCHEMAS = {"parts": {"name": Column("S64"), "volts": Column("f4", "V")}}
HEADER = Header("trial", {"vac": 0.5}, {"vac": "V"}, 7, sample="Würfel <1>", tables=["parts"])
PATH = Path("run.h5")

ENDLESS_WRITER = """
import itertools, pathlib, time, numpy as np
from labctl.core.recorded import Column
from labctl.storage import Header, BackgroundWriter, create_run
schema = {"a": Column("i8"), "b": Column("i8")}
log = BackgroundWriter(
    create_run(pathlib.Path("run.h5"), Header("trial", {}, {}, 0), {"rows": schema})
)
print(flush=True)
for n in itertools.count():
    rows = np.arange(1000 * n, 1000 * n + 1000)
    log.append("rows", {"a": rows, "b": -rows})
    log.journal(n, "notice", text="block")
    time.sleep(0.001)
"""


def write(names=("a", "é")):
    log = BackgroundWriter(create_run(PATH, HEADER, SCHEMAS))
    for n, name in enumerate(names):
        log.append("parts", {"name": np.array([name.encode()]), "volts": np.array([n - 0.1])})
    log.journal(1.5, "command", text="bias.voltage()")
    return log


def test_plain_h5py_reads_it():
    write().close({"status": "finished", "results": {"f0": 1.0}})
    with h5py.File(PATH) as file:
        assert (file.attrs["format_version"], file.attrs["status"]) == (1, "finished")
        assert json.loads(file.attrs["parameters"]) == {"vac": 0.5}
        assert json.loads(file.attrs["results"]) == {"f0": 1.0}
        assert file["data/parts/volts"].attrs["units"] == "V"
        assert file["data/parts/name"].asstr()[:].tolist() == ["a", "é"]
    run = labctl.load(PATH)
    assert (run.sample, run.seed, run.journal()[0]["text"]) == ("Würfel <1>", 7, "bias.voltage()")


def test_it_finishes_while_another_process_reads_it():
    log = write()
    code = "import h5py; f = h5py.File('run.h5', 'r', swmr=True); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as reader:
        assert reader.stdout.readline()
        log.close({"status": "finished"})
        assert labctl.load(PATH).status == "finished"
        reader.communicate(b"\n")


@pytest.mark.parametrize("rows", [1, 300_000])
def test_a_killed_writer_leaves_all_it_committed(rows, eventually, real_process):
    with subprocess.Popen([sys.executable, "-c", ENDLESS_WRITER], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            seen = eventually(lambda: (r := labctl.load(PATH)).streams["rows"].rows >= rows and r)
        finally:
            real_process(writer.pid).kill()
    assert seen.status == "running"
    run = eventually(lambda: (r := labctl.load(PATH)).status != "running" and r)
    assert run.status == "interrupted"
    assert len(run.journal()) >= seen.streams["rows"].rows // 1000 - 1
    with h5py.File(PATH) as file:
        a, b = file["data/rows/a"][:], file["data/rows/b"][:]
    assert len(a) >= seen.streams["rows"].rows
    np.testing.assert_array_equal([a, -b], [np.arange(len(a))] * 2)


def test_a_failed_write_is_raised(monkeypatch):
    def full(self, batch):
        raise OSError("No space left on device")

    monkeypatch.setattr(RunWriter, "commit", full)
    with pytest.raises(labctl.LabctlError, match="No space left"):
        write().close({"status": "finished"})


def test_a_disk_that_fills_ends_the_run_while_the_file_can_still_be_closed(monkeypatch, eventually):
    log = write()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: Mock(free=1000))
    log.journal(2, "notice", text="more")
    with pytest.raises(labctl.LabctlError, match="is full"):
        eventually(lambda: not log.has_room(0))
    log.close({"status": "failed"})
    with h5py.File(PATH) as file:
        assert (file.attrs["status"], len(file["data/parts/volts"])) == ("failed", 2)


def test_a_folder_that_refuses_locks_as_shares_do_still_gets_a_whole_file():
    fcntl = pytest.importorskip("fcntl")
    with create_run(PATH, HEADER, SCHEMAS).open("rb") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="lock"):
            h5py.File(PATH, "r+")
        log = BackgroundWriter(PATH)
        log.append("parts", {"name": np.array([b"a"]), "volts": np.array([1.0])})
        log.close({"status": "finished"})
    with h5py.File(PATH) as file:
        assert file["data/parts/volts"][:].tolist() == [1]


def test_a_truncated_copy_is_refused():
    write().close({"status": "finished"})
    PATH.write_bytes(PATH.read_bytes()[:-2000])
    with pytest.raises(labctl.InputError, match="its end is missing"):
        labctl.load(PATH)


def test_export_keeps_text_as_text_and_never_overwrites():
    write(["=1+1", 'a,"b"']).close({"status": "finished"})
    out = Path("out.csv")
    export_csv(labctl.load(PATH), out)
    with out.open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["name", "volts (V)"],
            ["'=1+1", "-0.1"],
            ['a,"b"', "0.9"],
        ]
    with pytest.raises(labctl.InputError, match="never overwritten"):
        export_csv(labctl.load(PATH), out)


def test_other_files_are_refused():
    Path("text.h5").write_text("hello")
    h5py.File("empty.h5", "w").close()
    with h5py.File("future.h5", "w") as file:
        file.attrs["format_version"] = 99
    messages = {
        "text": "not a labctl run",
        "empty": "not a labctl run",
        "future": "newer",
        "no": "not a file",
    }
    for name, message in messages.items():
        with pytest.raises(labctl.InputError, match=message):
            labctl.load(f"{name}.h5")


def test_a_sample_name_cannot_steer_the_file_name(tmp_path):
    header = Header("sweep", {}, {}, 0, sample="../../a:b/c")
    paths = {create_run(None, header, {}) for _ in range(3)}
    assert len(paths) == 3
    assert all(path.parent == tmp_path / "runs" and "sweep-a-b-c" in path.name for path in paths)
