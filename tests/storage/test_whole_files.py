"""No file has its final name before it is whole, and a live run survives what is done to it."""

import errno
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl.bench import read_bench_file
from labctl.cli import main
from labctl.core.recorded import Column
from labctl.storage import BackgroundWriter, Header, create_run, export_csv, open_runs
from labctl.storage.atomic_files import new_text_file, replace_text_file, writable_folder

PATH = Path("runs/a.h5")


def begin(**header):
    header = Header("trial", {}, {}, 7, tables=["rows"], **header)
    return BackgroundWriter(create_run(PATH, header, {"rows": {"n": Column("i8")}}))


def replace_by_copy():
    Path(shutil.copy(PATH, "copy")).replace(PATH)


def replace_by_another_file():
    PATH.unlink()
    PATH.write_text("someone's")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not let an open file move")
@pytest.mark.parametrize(
    ("meddle", "final"),
    [
        (lambda: None, "runs/a.h5"),
        (lambda: PATH.rename("b.h5"), "b.h5"),
        (lambda: PATH.parent.rename("moved"), "moved/a.h5"),
        (lambda: shutil.rmtree("runs"), "runs/a.h5"),
        (replace_by_copy, "runs/a.h5"),
        (replace_by_another_file, "runs/a-2.h5"),
    ],
)
def test_a_live_run_ends_whole_at_the_path_that_is_returned(meddle, final, eventually):
    log = begin()
    log.append("rows", {"n": np.arange(6)})
    eventually(lambda: labctl.load(PATH).streams["rows"].rows)
    meddle()
    log.append("rows", {"n": np.arange(6, 40)})
    path = log.close({"status": "finished"})
    assert path == Path(final).absolute()
    with h5py.File(path) as file:
        assert (file.attrs["status"], list(file["data/rows/n"])) == ("finished", list(range(40)))
    assert not open_runs.is_being_written(path)
    assert not open_runs.is_being_written(PATH)
    assert not list(Path().rglob("*.part"))
    if meddle is replace_by_another_file:
        assert PATH.read_text() == "someone's"


def test_the_digest_of_the_code_is_optional():
    path = begin(code="ab12").close({"status": "finished"})
    assert labctl.load(path).code == "ab12"
    with h5py.File(path, "r+") as file:
        del file.attrs["code"]
    assert labctl.load(path).code == ""


@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_export_that_is_cut_short_leaves_nothing(mishap):
    def check_cancelled():
        assert not Path("out.csv").exists()
        raise mishap

    (log := begin()).append("rows", {"n": np.arange(9)})
    log.close({"status": "finished"})
    with pytest.raises((KeyboardInterrupt, labctl.InputError)):
        export_csv(labctl.load(PATH), Path("out.csv"), check_cancelled=check_cancelled)
    assert list(Path().iterdir()) == [Path("runs")]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_overwritten(has_links, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    def write(name, meanwhile):
        with new_text_file(Path(name)) as file:
            file.write("ours")
            meanwhile()

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    write("a", lambda: None)
    with pytest.raises(labctl.InputError, match="never overwritten"):
        write("b", lambda: Path("b").write_text("theirs"))
    assert {p.name: p.read_text() for p in Path().iterdir()} == {"a": "ours", "b": "theirs"}


def test_a_failed_replacement_leaves_no_draft():
    Path("folder").mkdir()
    with pytest.raises(labctl.InputError, match="cannot write folder"):
        replace_text_file(Path("folder"), "text")
    assert list(Path().iterdir()) == [Path("folder")]


def test_an_unwritable_folder_is_tried_once(monkeypatch):
    """On Windows, tempfile takes a refusal for a name that is in use, and tries the next."""
    tried = []

    def refuse(path, *arguments, **options):
        tried.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr("tempfile._os", type(os)("os"))
        vars(sys.modules["tempfile"]._os).update(vars(os), name="nt", open=refuse)
        patch.setattr("tempfile.TMP_MAX", 50)
        patch.setattr(os, "open", refuse)
        with pytest.raises(labctl.InputError, match="Access is denied"):
            writable_folder(PATH)
    assert len(tried) == 1


@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
@pytest.mark.parametrize("words", ["report", "export", "export --plot 1 --out p.csv"])
def test_a_command_that_is_cut_short_leaves_nothing(bench, words, mishap, monkeypatch):
    def fail(descriptor):
        raise mishap

    bench.run("amplitude-sweep", points=2, out="a.h5")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SystemExit, match=r"130|2"):
        main([*words.split(), "a.h5"])
    assert list(Path().iterdir()) == [Path("a.h5")]


def test_a_tilde_is_the_home_folder_in_every_path(bench, bench_file, home, monkeypatch):
    bench_file()
    Path("plan.toml").write_text('bench = "~/bench.toml"\n[[run]]\nexperiment = "sweep"')
    (elsewhere := home / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert bench.run("amplitude-sweep", points=2, out="~/x.h5").path == home / "x.h5"
    assert labctl.load("~/x.h5").path == Path(labctl.list_runs("~")[0].path)
    for words in ("export ~/x.h5 --out ~/x.csv", "report ~/x.h5", "inspect ~/x.csv"):
        with pytest.raises(SystemExit, match="0"):
            main(words.split())
    plan = (queue := labctl.RunQueue(Path("~/queue.json"))).add_plan("~/plan.toml")
    queue.save_plan("~/saved.toml")
    assert plan.bench == read_bench_file("~/bench.toml").path == str(home / "bench.toml")
    assert all((home / name).exists() for name in ("x.html", "queue.json", "saved.toml"))
    assert not list(elsewhere.iterdir())
