import re
from pathlib import Path

import pytest

from labctl import InputError
from labctl.bench import BenchFile, read_bench_file
from labctl.bench.config.bench_file import parse_bench_text, template_text


def test_the_default_is_the_simulated_bench_with_all_nine_roles():
    file = read_bench_file()
    assert file.simulated
    assert len(file.instruments) == 9
    assert {name: s.limits.drive for name, s in file.setups.items()} == {
        "beam": 5,
        "accelerometer": 2,
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('drive = "5 V"', 'drvie = "5 V"', "setups.beam.limits.drive: is required"),
        ('drive = "5 V"', 'drive = "5 Hz"', "setups.beam.limits.drive: Hz cannot be converted"),
        ('drive = "5 V"', "drive = inf", "finite"),
        ("q = 1500", "q = 1500\nquality = 3", "setups.beam.quality: is not a known name"),
        ("stage = {", "stag = {", "instruments.stag"),
        ('daq = { backend = "simulated"', 'daq = { backend = "manual"', "daq has no back end"),
        ('device = "beam"', 'device = "gyro"', "gyro"),
        ("name = ", 'wired = "gyro"\nname = ', "not among the set-ups"),
        ("[instruments]", "[instruments", "line 7"),
    ],
)
def test_a_mistake_is_named(bench_file, old, new, message):
    with pytest.raises(InputError, match=message):
        read_bench_file(bench_file({old: new}))


def test_a_file_from_notepad_reads_the_same(bench_file):
    path = bench_file({'"0.5 us"': '"0,5 µs"', '"beam"': '"Beam"', '"simulated"': '"SIMULATED"'})
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_bench_file(path).setups == read_bench_file().setups
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read_bench_file(path)


def test_the_wrong_set_up_is_refused(bench_file):
    assert read_bench_file().choose_setup("accelerometer") == "accelerometer"
    wired = read_bench_file(bench_file({"name = ": 'wired = "accelerometer"\nname = '}))
    with pytest.raises(InputError, match="is for the beam, but set-up 'accelerometer'"):
        wired.choose_setup("beam")


def test_a_real_bench_never_guesses_what_is_wired():
    real = read_bench_file().model_dump() | {"instruments": {"bias": {"backend": "manual"}}}
    with pytest.raises(InputError, match="say which set-up is wired"):
        BenchFile.parse(real).choose_setup("beam")


def test_real_and_simulated_instruments_never_mix(bench_file):
    real = 'bias = { address = "GPIB0::24::INSTR", backend = "keithley-2400"'
    with pytest.raises(InputError, match="cannot share a bench"):
        read_bench_file(bench_file({'bias = { backend = "simulated"': real}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("compliance =", "complience =", r"bias.complience: .* \(did you mean compliance"),
        ("drive_gain = 2", "", "setups.beam must state drive_gain"),
        ("drive_gain = 2", "drive_gain = 0", "no gain"),
        ("drive_gain = 2", 'drive_gain = "-20 dB"', "not in dB"),
        ('travel_gain = "5 V"', "", "must state limits.response"),
        ('drive = "5 V"', 'drive = "200 V"', "add a divider"),
        ('level = "1.5 deg"', "level = 1.5", "level: that needs a unit"),
        ('outputs = ["ao0"]', 'outputs = "Dev1/ao0"', "without the card"),
        ('bias_slew = "20 V/s"', "", "must state limits.bias_slew"),
        ('temperature = ["0 degC", "80 degC"]', "", "must state limits.temperature"),
        ('bias = "60 V"', "", "limits.bias: is required"),
        ('loopback = "ai1"', 'loopback = "AI0"', "different channels"),
        ('outputs = ["ao0", "ao1"]', 'outputs = ["ao0"]', "accelerometer.outputs"),
        ('unit = "Torr"', 'unit = "PSIG"', "cannot set a vacuum"),
        ("TCPIP0::127.0.0.1::1::SOCKET", "24", "not a VISA address"),
        ("TCPIP0::127.0.0.1::1::SOCKET", "GPIB0::24::INSTR", "not at an emulator's address"),
        ("emulator = 1", "", "cannot share a bench"),
    ],
)
def test_a_mistake_with_real_drivers_is_named(emulated_text, old, new, message):
    Path("bench.toml").write_text(emulated_text(replace={old: new}), "utf-8")
    with pytest.raises(InputError, match=message):
        read_bench_file("bench.toml")


def test_the_form_for_a_real_bench_is_refused_until_it_is_filled_in():
    form = re.sub(r"(?m)^# (?=\[|\w+ = )(?!handler)", "", template_text("real"))
    Path("bench.toml").write_text(form, "utf-8")
    with pytest.raises(InputError, match=r"setups.beam.limits.drive: '\?' is not a number"):
        read_bench_file("bench.toml")
    form = form.replace('address = "?"', 'address = "ASRL1"').replace('unit = "?"', 'unit = "Pa"')
    Path("bench.toml").write_text(form.replace('"?"', '"1"'), "utf-8")
    filled = read_bench_file("bench.toml")
    assert (len(filled.instruments), len(filled.setups), filled.simulated) == (8, 2, False)


@pytest.mark.parametrize("line", ['simulation = "a"', "travel_gain = [1]", "model.gap = 1e308"])
def test_a_set_up_is_checked_before_its_twin_is_read(line):
    text = (
        'instruments.daq.backend = "simulated"\n[setups.beam]\ndevice = "beam"\n'
        f'twin = "twin.h5"\nlimits = {{ drive = 1, bias = 1 }}\n{line}'
    )
    with pytest.raises(InputError, match=rf"setups\.beam\.{line.split()[0]}"):
        parse_bench_text(text)
