import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl.cli import main
from labctl.core.recorded import STREAMS, Column
from labctl.storage import BackgroundWriter, Header, create_run, damage_check
from labctl.storage.repair import repair

COUNTS = np.random.default_rng(0).normal(0, 3000, 5_000_000).astype(np.int16)


def write(name, streams=None, pieces=(), **header):
    header = Header(
        **{"experiment": "sweep", "parameters": {}, "parameter_units": {}, "seed": 0} | header
    )
    log = BackgroundWriter(path := create_run(Path(name), header, streams or {}))
    for stream, columns in pieces:
        log.append(stream, columns)
    log.close({"status": "finished"})
    return path


def test_a_view_has_each_bins_extremes_after_a_resume_and_a_repair():
    wrong = np.concatenate([COUNTS[:1_234_567], np.full(900_000, 32_000, np.int16)])
    path = write("a.h5", {"raw": STREAMS["raw"]}, [("raw", {"counts": wrong})])
    log = BackgroundWriter(path, {"raw": 1_234_567})
    log.append("raw", {"counts": COUNTS[1_234_567:]})
    log.close({})
    repair(path)
    run = labctl.load(path)
    ranges = [(0, 5e6, 3), (7, 4_999_000, 4), (99, 3e6, 500), (1e6, 1.4e6, 999), (5000, 9000, 3)]
    for start, stop, bins in ranges:
        (line,) = run.view("raw", None, start, stop, bins).series
        firsts, lasts = line.x.astype(int).reshape(-1, 2).T
        assert (firsts[0], lasts[-1]) == (max(start - 1, 0), min(stop + 1, len(COUNTS) - 1))
        np.testing.assert_array_equal(firsts[1:], lasts[:-1] + 1)
        stretches = [COUNTS[first : last + 1] for first, last in zip(firsts, lasts, strict=True)]
        assert line.y.reshape(-1, 2).tolist() == [[each.min(), each.max()] for each in stretches]
    np.testing.assert_array_equal(run.view("raw", start=10, stop=20).series[0].y, COUNTS[9:22])


def test_a_view_goes_by_time_and_keeps_a_spike_among_nans():
    time = np.arange(30_000) * 1e-3 + 100 * (np.arange(30_000) > 20_000)
    x, y = np.full((2, 30_000), np.nan, "f4")
    x[25_000], y[25_000] = 3, -4
    rows = {"unit": np.zeros(30_000, "i4"), "time": time, "x": x, "y": y}
    streams = {name: STREAMS[name] for name in ("envelope", "signal")} | {"t": {"a": Column("f8")}}
    run = labctl.load(write("a.h5", streams, [("envelope", rows), ("t", {"a": time})]))
    (line,) = run.view("envelope", start=5, bins=20).series
    (before, after) = line.x[line.y == 5]
    assert line.x[0] == pytest.approx(5, abs=0.002)
    assert before <= 125 <= after < before + 2.5
    assert len(run.view("signal").series[0].x) == 0
    assert run.view("t", bins=10).series[0].y.max() == time[-1]
    with pytest.raises(labctl.InputError, match="it has amplitude, x, y"):
        run.view("envelope", "z")
    assert run.to_pandas("envelope").attrs["units"]["x"] == "V"
    assert run.to_xarray("envelope").y.sel(time=125, method="nearest") == -4
    assert run.to_xarray("envelope").time.units == "s"


def test_the_index_opens_only_what_is_new_and_finds_by_any_text(monkeypatch, capsys):
    write("runs/old/a.h5", sample="Wafer É", note="after\nbaking")
    write("runs/b.h5", sample="B", experiment="digits")
    with h5py.File("runs/old/a.h5", "r+") as file:
        file.attrs["started"] = "2020-05-06T23:30:00+02:00"
    h5py.File("runs/foreign.h5", "w").close()
    Path("runs/junk.h5").write_text("no")

    def names(*search, **filters):
        return [Path(run.path).name for run in labctl.list_runs("runs", *search, **filters)]

    assert names() == ["b.h5", "a.h5"]
    opened = []
    read = damage_check.run_attributes
    monkeypatch.setattr(
        damage_check,
        "run_attributes",
        lambda p, n: opened.extend(Path(each).name for each in p) or read(p, n),
    )
    assert names("é BAKING") == names(until="2020-05-06") == names("2020-05") == ["a.h5"]
    assert names(sample="b") == names(experiment="digits") == names(since="2020-05-07") == ["b.h5"]
    Path("runs/b.h5").rename("runs/c.h5")
    assert names() == ["c.h5", "a.h5"]
    assert set(opened) == {"c.h5"}
    with pytest.raises(SystemExit, match="0"):
        main(["runs", "--search", "baking", "--json"])
    assert [run["sample"] for run in json.loads(capsys.readouterr().out)["runs"]] == ["Wafer É"]
    with pytest.raises(labctl.InputError, match="write a date as"):
        names(since="6.5.2020")
