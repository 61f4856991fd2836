"""What each parser is given, and what must hold of its answer.

A target prepares its samples in the current folder, and returns a function that tries one input.
That function says whether the input was accepted, and raises for a finding. It only parses.
"""

import json
import math
import re
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from labctl.core import entries
from labctl.core.errors import InputError
from labctl.core.units import format_quantity, parse_quantity

from .fuzz_mutations import mutated_bytes, mutated_text, mutated_tree

_ROOT = Path(__file__).parents[1]
# An input that could name something to connect to, or code to run, is never parsed.
_FORBIDDEN = re.compile(r"(?i)address|port|device|emulator|scheduler|\.py")


def _rows(form, count=12):
    return "".join(form.format(n=n, f=1000.5 + n, r=1 / (1 + (n - 6) ** 2)) for n in range(count))


_SEGMENT = (
    "\t\nChannels\t1\t\nSamples\t4\t\nY_Unit_Label\tVolts\t\nX_Dimension\tTime\t\nX0\t{}\t\n"
    "Delta_X\t{}\t\n***End_of_Header***\t\nX_Value\tVoltage\tComment\n"
)
_LVM = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n"
_TEXTS = [
    "f (Hz),X (V),Y (V)\n" + _rows("{f},{r:.4f},{r:.3e}\n"),
    "Wafer 7\n\nFrequency;Gain;Phase\nkHz;dB;deg\n" + _rows("{f};-{r:.2f};{n}\n").replace(".", ","),
    "% t / ms   R / mV\n" + _rows("  {n}   {r:.3e}\n"),
    "freq\tamplitude\tdrive\n" + _rows("{f} Hz\t{r:.2f} mV\t1\n"),
    "frequency,Z (ohm),phase\n" + _rows("{f},{r:.2f},{n}\n"),
    "frequency,power,S21\n" + _rows("{f},-10,({r:.2f}+{n}j)\n"),
    "Freq.\tV(out)\n" + _rows("{f}\t(-{r:.2f}dB,{n}°)\n"),
    'Serial,die_x,die_y,"f0, kHz",note\n' + _rows('00{n},{n},2,{f},"a, b"\n') + "Mean,,,1006,\n",
    "Strain (%),Stress (MPa)\n" + _rows("{n},{f}\n"),
    "X,CH1,Start,Increment,\nSequence,Volt,-1.0e-03,1.0e-03\n" + _rows("{n},{r:.3f},\n"),
    "Sample Interval,CH1:0.001\nHorizontal Units,s\nVertical Units,V\nA,B\n" + _rows("1,{r}\n"),
    "dt = 0.001\nt0 = 1.5\nsignal\n" + _rows("{r:.4f}\n"),
    "[DATA]\nFrequency Shift (Hz)\tCenter Frequency (Hz)\tAmplitude (m)\n" + _rows("{n}\t9\t{r}\n"),
    _LVM + "".join(_SEGMENT.format(x, 0.5) + _rows("\t{r:.3f}\n", 4) for x in (0, 7)),
    _LVM + _SEGMENT.format(0, 1) + _rows("{n}\t{r:.3f}\tok\n"),
    "chunk;timestamp;size;fieldname\n0;17;3;frequency;1.5;2.5;3.5\n0;17;3;r;0.5;-0.0015;2\n",
    "% Module: Sweeper\n" + 2 * ("% Trace: 1\n% Frequency (Hz); R (V)\n" + _rows("{f}; {r}\n", 4)),
    _rows("{f} {r:.4f}\n"),
    "die,f0 (Hz)\n" + _rows("Die {n},5{n}\n", 4) + _rows("#{n},{f}\n", 4),
    '# f\tr\n# "Frequency (Hz)"\t"R"\n# 12\n' + _rows("{f}\t{r}\n"),
    "chunk;timestamp;x;y\n" + _rows("0;6{n}000;{r};{r}\n"),
    '"MEASURE PARAMETER: IMPEDANCE MAG PHASE (DEG)"\n'
    + "".join(f'\n"TRACE: {x}"\n"Frequency"\t"Real"\n' + _rows("{f}\t{r}\n", 4) for x in "AB"),
]
_COLUMNS = ["frequency=1:kHz,x=2,y=3", "frequency=1,amplitude=2:dB,phase=3", "time=1:ms,signal=2"]


def _binary_samples():
    import h5py
    import openpyxl
    from nptdms import ChannelObject, TdmsWriter
    from scipy.io import savemat, wavfile

    f, r = 1000.5 + np.arange(12), np.hanning(12)
    np.save("sample.npy", np.c_[f, r])
    np.savez("sample.npz", f_Hz=f, R_V=r + 1j, fs=100.0)
    savemat("sample.mat", {"sweep": {"f_Hz": f, "R_V": r}, "dt": 0.5})
    wavfile.write("sample.wav", 8000, (1000 * r).astype(np.int16))
    with h5py.File("sample.h5", "w") as file:
        file["sweep/f"], file["sweep/R"] = f, r
        file["sweep/f"].attrs["units"] = "Hz"
    with TdmsWriter("sample.tdms") as file:
        file.write_segment([ChannelObject("Decay", "R", r, {"wf_increment": 0.5})])
    book = openpyxl.Workbook()
    for row in [["f (Hz)", "R (V)"], *np.c_[f, r].tolist()]:
        book.active.append(row)
    book.save("sample.xlsx")
    return [(path.suffix, path.read_bytes()) for path in sorted(Path().glob("sample.*"))]


def tables():
    from labctl.readers import naming_column, place_columns, read_table, without_summaries
    from labctl.readers.sweeps_and_decays import as_decay, as_sweep

    binary = _binary_samples()

    def reads_back(rng):
        separator, mark = rng.choice([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."])
        style, width = rng.choice([".9e", ".4E", "+.6f", ".2f"]), rng.randint(2, 5)
        cells = [
            [format(rng.gauss(0, 10.0 ** rng.randint(-3, 6)), style) for _ in range(width)]
            for _ in range(rng.randint(2, 30))
        ]
        lines = [separator.join(f"c{n}(V)" for n in range(width))]
        lines += [separator.join(row).replace(".", mark) for row in cells]
        title = rng.choice(["", "Wafer 7, die 3\n\n", "# made on 2.1.2027\n", "Gain\t10\n"])
        text = title + rng.choice(["\n", "\r\n", "\r", "\n\n"]).join(lines)
        Path("input.txt").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        found = np.transpose([column.values for column in read_table("input.txt").columns])
        np.testing.assert_allclose(found, np.array(cells, float), rtol=1e-12)
        return True

    def attempt(rng):
        if (kind := rng.random()) < 0.1:
            return reads_back(rng)
        if kind < 0.3:
            suffix, data = rng.choice(binary)
            data = mutated_bytes(rng, data)
        elif kind < 0.33:
            sample = "! note\n# MHz S DB R 50\n" + _rows("{f} -{r:.2f} {n}\n")
            suffix, data = ".s1p", mutated_text(rng, sample).encode()
        else:
            encoding = rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"])
            text = mutated_text(rng, rng.choice(_TEXTS), _TEXTS)
            suffix, data = ".txt", text.encode(encoding, "replace")
        (path := Path(f"input{suffix}")).write_bytes(data)
        try:
            table = read_table(path, None, rng.choice([None, None, None, "point", "comma"]))
        except InputError as error:
            # read_table passes on any error as a refusal. Only a library's own is a fair one.
            if suffix == ".txt" and error.__cause__:
                raise error.__cause__ from None
            return False
        assert {column.values.shape for column in table.columns} == {(table.rows,)}
        with suppress(InputError):
            naming_column(columns := without_summaries(table).columns)
            place_columns(columns)
        stated = rng.choice(["", "", rng.choice(_COLUMNS), mutated_text(rng, rng.choice(_COLUMNS))])
        for reader in (as_sweep, as_decay):
            with suppress(InputError):
                data = reader(table, stated)
                assert data.axis.shape == data.values.shape
                assert np.isfinite(data.axis).all()
                assert np.isfinite(data.values).all()
        return True

    return attempt


_LISTS = [
    "f0=4.9..5.4kHz, damping=..2.5",
    'gap>2um, gap<4um; "a, b"=1,5..2,5',
    "f0=4900Hz:5.4kHz\ndamping>=1e-3, [k, x]=Si|SiC",
    "gap=-80..80 mg, f0=5 %",
]
_SCANS = ["10V:40V:4", "10Pa:1kPa:3:log", "1:9", '10 mV, 20 mV,"30 mV"', "25degC:45degC:3", "1:5:9"]
_QUANTITIES = ["189.5kHz", "25 degC", "-30 ppm/K", "100 mV/fF", "9.8 m/s^2", "0,5 V", "2 %"]
_UNITS = ["V", "Hz", "s", "Pa", "m", "kg", "K", "rad", "fraction", "", "m/s^2", "V/fF", "1/K"]


def ranges():
    from pydantic import TypeAdapter

    from labctl.core.parameters import FieldSpec
    from labctl.engine.scan import axes_and_ranges as scan_design
    from labctl.studies.design_search import variables_of_plan
    from labctl.uq.lots import parse_limits

    listed = TypeAdapter(entries.Listed)

    def any_unit(rng):
        """That of a column is whatever its heading says."""
        unit = rng.choice(_UNITS)
        return unit if rng.random() < 0.7 else mutated_text(rng, unit)[:24]

    def quantity(rng):
        with suppress(ValueError):
            value = parse_quantity(mutated_text(rng, rng.choice(_QUANTITIES)), any_unit(rng))
            assert math.isfinite(value)
            return True
        return False

    def limits(rng):
        text = mutated_text(rng, rng.choice(_LISTS), _LISTS)[:20_000]
        entries.names(text)
        with suppress(InputError):
            variables_of_plan(found := entries.assignments(text, "ranges", ""), {})
            variables_of_plan({}, found)
        with suppress(InputError):
            targets = {"f0": "Hz", "damping": "", "gap": any_unit(rng), "a_b": "m"}
            low, high = parse_limits(text, targets)
            assert (low < high).all()
            return True
        return False

    def limits_read_back(rng):
        unit = rng.choice(_UNITS)
        ends = sorted(rng.gauss(0, 1) * 10.0 ** rng.randint(-9, 9) for _ in range(2))
        low, high = (format_quantity(end, unit, digits=12) for end in ends)
        name = rng.choice(["f0", "a, b", "k (N/m)", "x<y", "2", 'size 5"', "a (b", "c]", "d)"])
        given = rng.choice(
            [{name: (low, high)}, {name: f"{low}..{high}"}, {name: ends}, {name: np.array(ends)}]
        )
        other = rng.choice(["3", "z", 'w"', "(v", "u)", "[t"])
        both = dict(rng.sample([*given.items(), (other, (0, 1))], 2))
        found = entries.assignments(listed.validate_python(both), "limits", "")
        assert list(found) == list(both), both
        np.testing.assert_allclose(entries.span(found[name], unit, "limits"), ends, rtol=1e-10)
        assert entries.names(listed.validate_python([other, name])) == [other, name]
        return True

    def scan(rng):
        kind, unit = rng.choice([float, float, int, str]), rng.choice(["V", "Pa", "K", ""])
        spec = FieldSpec("a", kind, unit, None, (), False, None, "", False)
        text, design = mutated_text(rng, rng.choice(_SCANS), _SCANS), rng.choice(["grid", "latin"])
        given = {"scan": f"a={text}", "scan_design": design}
        options = scan_design.ScanOptions.parse(
            given | {"scan_points": 5} if design == "latin" else given
        )
        try:
            axis = scan_design.read_values("a", options.scan["a"], spec)
            points = scan_design.lay_out([axis], options, (), np.random.default_rng(0))
        except ValueError:
            return False
        if kind is not str and ":" in text:
            low, high = sorted(parse_quantity(end, unit) for end in text.split(":")[:2])
            slack = 0.5 * (kind is int) + 1e-11 * max(abs(low), abs(high))
            assert all(low - slack <= point["a"] <= high + slack for point in points), text
        else:
            again = scan_design.read_values("a", scan_design.as_text(axis.values), spec)
            assert again.values == axis.values, text
        return True

    return lambda rng: rng.choice([quantity, limits, limits_read_back, scan])(rng)


def formulas():
    from labctl.surrogates.formulas import parse_formula

    names = {"l": 0, "s": 1, "proof mass": 2, "k, x": 3}
    x = np.random.default_rng(0).uniform(0.5, 2, (3, len(names)))
    in_python = {"sqrt": np.sqrt, "exp": np.exp, "log": np.log, "abs": np.abs, "x": x}

    def written(rng, depth):
        """As a formula, and as Python, whose own parser is the judge of precedence."""
        match rng.randrange(7 if depth else 2):
            case 0:
                name = rng.choice(list(names))
                forms = [f"[{name}]", f'"{name}"', *[name] * name.isidentifier()]
                return rng.choice(forms), f"x[:, {names[name]}]"
            case 1:
                number = rng.choice(["2", "0.5", ".25", "3.", "1e-1", "0"])
                return number, f"abs({float(number)})"
            case 2:
                return tuple(f"-{each}" for each in written(rng, depth - 1))
            case 3:
                function = rng.choice(["", "sqrt", "exp", "log", "abs"])
                return tuple(f"{function}({each})" for each in written(rng, depth - 1))
        left, right = written(rng, depth - 1), written(rng, depth - 1)
        sign, python = rng.choice([*zip("+-*/^×−", [*"+-*/", "**", *"*-"], strict=True)])
        return left[0] + rng.choice([sign, f" {sign} "]) + right[0], left[1] + python + right[1]

    def attempt(rng):
        text, python = written(rng, rng.randint(0, 5))
        if rng.random() < 0.3:
            assert entries.entries(f"{text}, {text}") == [text, text]
            found = parse_formula(text, names.get)(x)
            # NumPy's own two ways of taking a power disagree about infinities.
            with suppress(FloatingPointError), np.errstate(all="raise"):
                np.testing.assert_allclose(found, eval(python, in_python), rtol=1e-6)
            return True
        with suppress(InputError):
            for each in entries.entries(mutated_text(rng, text)[:20_000]):
                values = parse_formula(each, names.get)(x)
                assert (values.shape, values.dtype) == ((len(x),), float)
            return True
        return False

    return attempt


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _mutated_toml(rng, sample, keys, completed=lambda tree: tree):
    """None for an input that must not be parsed. `completed` adds what is never mutated."""
    if rng.random() < 0.6:
        tree = mutated_tree(rng, tomllib.loads(sample), keys)
    else:
        text = mutated_text(rng, sample)
        try:
            tree = tomllib.loads(text)
        except (ValueError, RecursionError):
            return None if _FORBIDDEN.search(text) else text
    with suppress(RecursionError):
        if not _FORBIDDEN.search(str(tree)):
            return "".join(f"{_toml(k)} = {_toml(v)}\n" for k, v in completed(tree).items())
    return None


_PLAN = """bench = "bench.toml"
stop_on_failure = false
[every]
sample = "A1"
out = "runs/"
[[run]]
experiment = "identify"
[[run]]
experiment = "sweep"
carry = true
points = 101
scan.vac = ["50 mV", "200 mV"]
scan-settle = "1 min"
[[run]]
experiment = "fit-sweep"
file = "sweep.csv"
scan = { file = ["a.csv", "b.csv"] }
"""


def plans():
    from labctl.engine.queue.plan_file import read_plan, write_plan

    keys = ["experiment", "carry", "scan", "every", "run", "out", "seed", "twin", "note", "bench"]

    def attempt(rng):
        if (text := _mutated_toml(rng, _PLAN, keys)) is None:
            return False
        Path("input.toml").write_text(text, "utf-8")
        try:
            plan = read_plan("input.toml", lambda risk: False)
        except InputError:
            return False
        Path("again.toml").unlink(missing_ok=True)
        write_plan(plan, Path("again.toml"))
        first, second = (
            json.dumps(
                each.model_dump(exclude={"runs": {"__all__": {"id"}}}), sort_keys=True, default=str
            )
            for each in (plan, read_plan("again.toml", lambda risk: False))
        )
        assert first == second
        return True

    return attempt


_BENCH = """name = "Bench"
wired = "beam"
[instruments]
bias = { backend = "BACKEND" }
generator = { backend = "BACKEND" }
[setups.beam]
sample_rate = "2 MHz"
outputs = ["ao0"]
loopback = "ai1"
loopback_gain = 0.5
generator_gain = 1
bias_gain = -10
delay = "0.5 us"
travel_gain = "5 V"
resonance = "189.146 kHz"
q = 1500
pressure = "100 Pa"
model = { gap = "3 um", width = "6.5 um", length = "500 um", drift = "-30 ppm/K" }
simulation = { noise = "1 uV" }
[setups.beam.limits]
drive = "5 V"
bias = "60 V"
bias_slew = "20 V/s"
travel = "50 %"
temperature = ["0 degC", "80 degC"]
[setups.accelerometer]
generator_gain = 1
bias_gain = 1
readout_gain = "0.1 V/fF"
tolerances = { gain = "1 %", offset = "10 mV" }
limits = { drive = "2 V", bias = "0 V", bias_slew = 5 }
"""


def bench_files():
    from labctl.bench.config.bench_file import read_bench_file
    from labctl.devices.accelerometer.model import Accelerometer
    from labctl.devices.accelerometer.setup import AccelerometerSetup
    from labctl.devices.beam.model import Beam
    from labctl.devices.beam.setup import BeamSetup
    from labctl.devices.device import parse_setup

    with zipfile.ZipFile(_ROOT / "tests/released/version_1.zip") as archive:
        archive.extract("twin.h5")
        archive.extract("calibration.h5")
    simulated = _BENCH.replace("BACKEND", "simulated")
    samples = [simulated, _BENCH.replace("BACKEND", "manual")] * 4
    samples.append(simulated.replace("q = 1500", 'twin = "twin.h5"'))
    calibrated = 'calibration = "calibration.h5"\ndelay = "8 us"\nreadout_gain'
    samples.append(simulated.replace("readout_gain", calibrated))
    models = (BeamSetup, AccelerometerSetup, Beam, Accelerometer)
    keys = [key for model in models for key in model.model_fields if not _FORBIDDEN.search(key)]

    def with_kinds(tree):
        """No set-up is read without its kind, which here is its name."""
        for kind in ("beam", "accelerometer"):
            with suppress(KeyError, TypeError):
                tree["setups"][kind]["device"] = kind
        return tree

    def attempt(rng):
        if (text := _mutated_toml(rng, rng.choice(samples), keys, with_kinds)) is None:
            return False
        Path("input.toml").write_text(text, "utf-8")
        try:
            bench = read_bench_file("input.toml")
        except InputError:
            return False
        for setup in bench.setups.values():
            # A run stores its set-up in this way.
            again = parse_setup(json.loads(setup.model_dump_json()))
            assert again.model_dump(exclude={"simulation"}) == setup.model_dump(
                exclude={"simulation"}
            )
        return True

    return attempt


TARGETS = {each.__name__: each for each in (tables, ranges, formulas, plans, bench_files)}
