import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl

F0, Q = 2.5e6, 12_000
HERTZ = F0 * (1 + np.linspace(-6, 7, 201) / Q)
NOISE = 1e-5 * np.random.default_rng(1).normal(size=(201, 2)) @ [1, 1j]
Z = 0.01 / (1 + 2j * Q * (HERTZ / F0 - 1)) + NOISE


def write(header, *columns):
    np.savetxt(
        "sweep.csv",
        np.transpose(columns),
        delimiter=",",
        header=header,
        comments="",
        encoding="utf-8",
    )
    return "sweep.csv"


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Frequency (MHz),X (mV),Y (mV)", (HERTZ / 1e6, 1e3 * Z.real, 1e3 * Z.imag)),
        ("f [Hz],R [V],Theta [deg]", (HERTZ, abs(Z), np.angle(Z, deg=True))),
        ("freq_khz,mag_dB,phase_rad", (HERTZ / 1e3, 20 * np.log10(abs(Z)), -np.angle(Z))),
        ("omega (rad/s),Amplitude (V)", (2 * np.pi * HERTZ, abs(Z))),
        ("Frequency (Hz),Power (dBm)", (HERTZ[::-1], 10 * np.log10(20 * abs(Z[::-1]) ** 2))),
        ("Frequency (Hz),PSD (V^2/Hz)", (HERTZ, abs(Z) ** 2)),
    ],
)
def test_headings_say_what_each_column_is(bench, header, columns):
    found = bench.run("fit-sweep", file=write(header, *columns)).results
    assert (found["q"], found["q_half_power"]) == pytest.approx((Q, Q), rel=0.01)
    assert found["f0"] == pytest.approx(F0, abs=1)
    assert found["warnings"] == []


def test_it_asks_where_the_file_does_not_say(bench):
    file = write("", HERTZ / 1e9, Z.real, Z.imag)
    with pytest.raises(labctl.InputError, match="--columns"):
        bench.run("fit-sweep", file=file)
    found = bench.run("fit-sweep", file=file, columns="frequency=1:GHz,x=2,y=3").results
    assert found["f0"] == pytest.approx(F0, abs=1)


def test_what_it_assumes_it_says(bench):
    found = bench.run("fit-sweep", file=write("", HERTZ, 20 * np.log10(abs(Z)))).results
    assert found["q"] == pytest.approx(Q, rel=0.01)
    assert all(word in " ".join(found["warnings"]) for word in ("first column", "Hz", "dB"))


def test_a_run_of_the_bench_is_a_file_like_any_other(bench):
    run = bench.run("sweep", vac=0.05, points=61, seed=1)
    found = bench.run("fit-sweep", file=run.path).results
    assert found["q"] == pytest.approx(run.results["q"], rel=0.005)
    assert "simulated" in found["warnings"][-1]


def test_inspect_and_fit_from_the_command_line():
    def printed(*arguments):
        command = [sys.executable, "-m", "labctl", *arguments, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    file = write("Frequency (Hz),R (V)", HERTZ, abs(Z))
    seen = printed("inspect", file)
    assert (seen["rows"], [column["unit"] for column in seen["columns"]]) == (201, ["Hz", "V"])
    assert seen["columns"][0]["max"] == HERTZ.max()
    done = printed("run", "fit-sweep", "--file", file)
    assert done["results"]["q"] == pytest.approx(Q, rel=0.01)
    assert labctl.load(Path(done["file"])).status == "finished"


POWERS = ["Power", "PSD", "Intensity", "|S21|^2", "P (fW)", "P (Watts)", "S (V**2/Hz)"]
SCALES = {
    **dict.fromkeys([*POWERS, "PSD (rad^2/Hz)", "Noise (g^2/Hz)"], abs(Z) ** 2),
    **dict.fromkeys(["PSD (V/√Hz)", "PSD (m/sqrt(Hz))", "a (m/s^2)", "PSD (V)"], abs(Z)),
    **dict.fromkeys(["magdB", "Log Mag", "db:Trc1_S21"], 20 * np.log10(abs(Z)) + 90),
    "|Z| (Ohm)": 1 / abs(Z),
}


@pytest.mark.parametrize("heading", SCALES)
def test_the_heading_gives_the_scale(bench, heading):
    found = bench.run("fit-sweep", file=write(f"f (Hz),{heading}", HERTZ, SCALES[heading])).results
    assert found["q"] == pytest.approx(Q, rel=0.01)


@pytest.mark.parametrize(
    ("heading", "scale", "power"), [("Power", "linear", 1), ("R (V)", "power", 2)]
)
def test_columns_overrules_the_scale(bench, heading, scale, power):
    file = write(f"f (Hz),{heading}", HERTZ, abs(Z) ** power)
    found = bench.run("fit-sweep", file=file, columns=f"amplitude=2:{scale}").results
    assert (found["q"], found["warnings"]) == (pytest.approx(Q, rel=0.01), [])


@pytest.mark.parametrize("is_ratio", [False, True])
def test_the_power_of_the_source_is_the_drive(bench, is_ratio):
    level, size = np.repeat([-20, -10, 0], 201), np.tile(20 * np.log10(abs(Z)), 3)
    heading, response = ("S21 (dB)", size) if is_ratio else ("R (V)", 10 ** ((size + level) / 20))
    file = write(f"f (Hz),Power (dBm),{heading}", np.tile(HERTZ, 3), level, response)
    found = bench.run("fit-sweep", file=file).results
    assert found["q"] == pytest.approx(Q, rel=0.01)
    assert "drive=Power" in found["columns"]


def test_a_detuning_needs_its_centre(bench):
    file = write("Detuning (Hz),x,y", HERTZ - 2.49e6, Z.real, Z.imag)
    with pytest.raises(labctl.InputError, match="centre"):
        bench.run("fit-sweep", file=file)
    found = bench.run("fit-sweep", file=file, centre="2.49 MHz").results
    assert found["q"] == pytest.approx(Q, rel=0.01)


def test_an_overflow_is_a_missing_value(bench):
    file = write("f (Hz),x,y", HERTZ, np.where(np.arange(201) == 50, 9.91e37, Z.real), Z.imag)
    assert bench.run("fit-sweep", file=file).results["q"] == pytest.approx(Q, rel=0.01)


@pytest.mark.parametrize("program", ["NumPy", "LTspice"])
def test_complex_numbers_in_a_text(bench, program):
    if program == "NumPy":
        np.savetxt("sweep.txt", np.column_stack([HERTZ, Z]), header="frequency S21")
    else:
        rows = zip(HERTZ, 20 * np.log10(abs(Z)), np.angle(Z, deg=True), strict=True)
        lines = ["{}\t({:e}dB,{:e}°)".format(*row) for row in rows]
        Path("sweep.txt").write_text("\n".join(["Freq.\tV(out)", *lines]), "cp1252")
    assert bench.run("fit-sweep", file="sweep.txt").results["q"] == pytest.approx(Q, rel=0.01)


def test_the_unit_of_an_hdf5_array_in_any_case(bench):
    with h5py.File("sweep.h5", "w") as file:
        file["frequency"], file["mag"] = HERTZ, 20 * np.log10(abs(Z)) + 90
        file["mag"].attrs["Unit"] = "dB"
    assert bench.run("fit-sweep", file="sweep.h5").results["q"] == pytest.approx(Q, rel=0.01)
