"""A damaged run file gets a message that names it, and is left as it is."""

import json
import re
import subprocess
import sys
from collections import deque
from pathlib import Path
from unittest.mock import DEFAULT, Mock

import h5py
import pytest

import labctl
from benchmarks.damaged_files import (
    attempt,
    command,
    copy_of_killed_run,
    read_all,
    write_damaged,
)
from labctl.cli import main
from labctl.core.child_process import ChildDied
from labctl.storage import damage_check, folder_index

PATH = Path("bad.h5")


@pytest.fixture(scope="module")
def whole(shared_bench, tmp_path_factory):
    run = shared_bench[0].run("sweep", points=9, dwell=0.01, out=tmp_path_factory.mktemp("good"))
    return run.path.read_bytes()


def test_a_seeded_few_give_no_traceback_and_stay_unchanged(whole, monkeypatch):
    monkeypatch.setattr("labctl.storage.damage_check.STEP_SECONDS", 0.5)
    contents = write_damaged([whole], Path(), Path("damaged"), 18)
    for path in contents:
        expected = {"refused"} if path.stem.endswith("cut") else {"refused", "read"}
        assert {attempt(read_all, path), attempt(command, "show", path, "--journal")} <= expected
    assert attempt(command, "runs", "damaged") == "read"
    assert {path: path.read_bytes() for path in Path("damaged").absolute().iterdir()} == contents


@pytest.mark.parametrize(
    "words", ["show", "export", "report", "resume", "replay", "inspect", "run fit-sweep --file"]
)
def test_every_command_says_that_the_end_is_missing(whole, words, capsys):
    PATH.write_bytes(whole[:30_000])
    with pytest.raises(SystemExit, match="2"):
        main([*words.split(), str(PATH)])
    assert re.search(r"bad\.h5.* is damaged: its end is missing", capsys.readouterr().err)


def test_runs_lists_the_good_and_names_the_damaged(whole, capsys):
    PATH.write_bytes(whole[:30_000])
    Path("good.h5").write_bytes(whole)
    with pytest.raises(SystemExit, match="0"):
        main(["runs", ".", "--json"])
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert [Path(run["path"]).name for run in found["runs"]] == ["good.h5"]
    assert (found["damaged"], "bad.h5 is damaged" in printed.err) == ([str(PATH.absolute())], True)


def test_a_cut_copy_of_a_live_run_is_left_alone_and_a_whole_one_is_repaired():
    data = copy_of_killed_run(Path("live.h5"))
    PATH.write_bytes(short := data[: int(0.7 * len(data))])
    with pytest.raises(labctl.InputError, match="its end is missing"):
        labctl.load(PATH)
    assert PATH.read_bytes() == short
    PATH.write_bytes(data)
    assert labctl.load(PATH).status == "interrupted"
    with h5py.File(PATH) as file:
        assert list(file["data/envelope/x"][:]) == list(range(1, 50_001))


def test_a_file_on_which_hdf5_hangs_is_given_up(monkeypatch, checks):
    """An SWMR reader takes a wrong checksum for a write in progress, and waits for it to end."""
    monkeypatch.setattr("labctl.storage.damage_check.STEP_SECONDS", 0.5)
    data = bytearray(copy_of_killed_run(Path("live.h5")))
    data[data.index(b"OHDR") + 20] ^= 1
    PATH.write_bytes(data)
    with pytest.raises(labctl.InputError, match=r"bad\.h5 is damaged"):
        labctl.load(PATH)
    assert PATH.read_bytes() == data
    listed = labctl.list_runs(".", "bad", damaged=True)
    checks.reset_mock()
    assert [run.status for run in listed] == ["damaged"]
    assert (labctl.list_runs(".", "bad", damaged=True), checks.called) == (listed, False)


def test_a_crash_in_a_batch_loses_none_of_its_good_runs(whole, checks):
    PATH.write_bytes(whole)
    checks.side_effect = [ChildDied(), DEFAULT]
    assert [run.status for run in labctl.list_runs(".")] == ["finished"]


@pytest.fixture
def checks(monkeypatch):
    """Counts the calls that go to the child process."""
    monkeypatch.setattr(
        damage_check, "call_in_child", spy := Mock(wraps=damage_check.call_in_child)
    )
    return spy


def test_the_index_remembers_a_damaged_file_until_it_changes_or_a_day_passes(
    whole, checks, monkeypatch
):
    def statuses():
        checks.reset_mock()
        return [run.status for run in labctl.list_runs(".", damaged=True)], checks.called

    data = bytearray(whole)
    data[data.index(b"OHDR") + 20] ^= 1
    PATH.write_bytes(data)
    assert [statuses(), statuses()] == [(["damaged"], True), (["damaged"], False)]
    with monkeypatch.context() as patch:
        patch.setattr(folder_index, "DAMAGED_FOR_SECONDS", 0)
        assert statuses() == (["damaged"], True)
    PATH.write_bytes(whole)
    assert statuses() == (["finished"], True)


def test_a_later_program_checks_a_sound_run_only_if_it_has_changed(whole, checks, monkeypatch):
    monkeypatch.setattr(damage_check, "_sound", deque(maxlen=0))
    PATH.write_bytes(whole)
    assert labctl.load(PATH) == labctl.load(PATH)
    assert checks.call_count == 1
    PATH.write_bytes(whole[:-5000])
    with pytest.raises(labctl.InputError, match="its end is missing"):
        labctl.load(PATH)


@pytest.mark.parametrize(("old", "new"), [(b'{"', b"[}"), (b'"time"', b'"tame"')])
def test_a_damaged_journal_names_its_file(whole, old, new):
    PATH.write_bytes(whole)
    with h5py.File(PATH, "r+") as file:
        file["journal"][:] = bytearray(file["journal"][:].tobytes().replace(old, new, 1))
    with pytest.raises(labctl.InputError, match=r"bad\.h5 is damaged: line 1 of its journal"):
        labctl.load(PATH).journal()


@pytest.mark.parametrize("option", ["--json", "--journal"])
def test_show_is_silent_when_its_pipe_has_closed(whole, option):
    PATH.write_bytes(whole)
    words = [sys.executable, "-m", "labctl", "show", str(PATH), option]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as show:
        show.stdout.close()
        assert show.stderr.read() == b""
