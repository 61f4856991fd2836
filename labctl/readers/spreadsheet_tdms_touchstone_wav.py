"""Reads spreadsheets, TDMS, Touchstone and WAV files, each through its own library."""

import csv
import io
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from labctl.core.errors import InputError

from .delimited_text import read_delimited
from .headings import normal_unit
from .number_parsing import Decimal
from .table import Column, Table, check_size, choose_part

_LARGEST_UNPACKED = 2_000_000_000


def check_unpacked_size(path: Path) -> None:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED:
            raise InputError("it unpacks to more than 2 GB")


def read_spreadsheet(path: Path, part: str | None, decimal: Decimal | None) -> Table:
    """Read a sheet as a text, because it has the same titles, rows of units and stray cells."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    names = [name for name, sheet in sheets.items() if sheet.height]
    if not names:
        raise InputError("its sheets are empty")
    name, notes = choose_part(
        names, part, max(names, key=lambda n: sheets[n].height * sheets[n].width)
    )
    check_size(sheets[name].height, sheets[name].width)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        # A true number must not pass for one with its thousands grouped.
        [f"{cell:.16e}" if isinstance(cell, float) else " ".join(str(cell).split()) for cell in row]
        for row in sheets[name].to_python()
    )
    table, _ = read_delimited(text.getvalue(), decimal)
    parts = names if names[1:] else []
    return replace(table, format="spreadsheet", notes=notes + table.notes, part=name, parts=parts)


def read_tdms(path: Path, part: str | None) -> Table:
    from nptdms import TdmsFile

    with TdmsFile.open(path) as file:
        groups = {
            g.name: found for g in file.groups() if (found := list(filter(len, g.channels())))
        }
        if not groups:
            raise InputError("it has no channel with data")
        name, notes = choose_part(
            list(groups), part, max(groups, key=lambda n: sum(map(len, groups[n])))
        )
        if file.file_status.incomplete_final_segment:
            notes.append("The file is cut short, so its last values are missing.")
        check_size(rows := max(map(len, groups[name])), len(groups[name]))
        columns = []
        for channel in groups[name]:
            unit, values = normal_unit(str(channel.properties.get("unit_string", ""))), channel[:]
            if values.dtype.kind in "fiub":
                values = np.pad(
                    values.astype(float), (0, rows - len(values)), constant_values=np.nan
                )
            else:
                values = np.pad(values.astype(str), (0, rows - len(values)), constant_values="")
            columns.append(Column(channel.name, unit, values))
        timings = {
            (channel.properties.get("wf_start_offset", 0.0), channel.properties["wf_increment"])
            for channel in groups[name]
            if "wf_increment" in channel.properties
        }
    if len(timings) > 1:
        notes.append("Its channels have different time steps, so it has no column of time.")
    table = Table(columns, "LabVIEW TDMS", notes, name, list(groups) if len(groups) > 1 else [])
    return table.with_time(*timings.pop()) if len(timings) == 1 else table


def read_touchstone(text: str, name: str) -> Table:
    # Not its Network, which would try to unpickle the file.
    from skrf.io.touchstone import Touchstone

    stream = io.StringIO(text)
    stream.name = name
    frequency, scattering = Touchstone(stream).get_sparameter_arrays()
    columns = [Column("Frequency", "Hz", np.asarray(frequency, float))]
    for source, port in np.ndindex(scattering.shape[1:]):
        values, label = scattering[:, port, source], f"S{port + 1}{source + 1}"
        columns += [Column(f"{label} re", "", values.real), Column(f"{label} im", "", values.imag)]
    return Table(columns, "Touchstone")


def read_wav(path: Path) -> Table:
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    channels = samples.reshape(len(samples), -1).T.astype(float)
    if samples.dtype.kind != "f":
        span = np.iinfo(samples.dtype)
        channels = (channels - span.min) / ((span.max - span.min + 1) / 2) - 1
    columns = [Column(f"channel {n + 1}", "", values) for n, values in enumerate(channels)]
    return Table(columns, "WAV").with_time(0, 1 / rate)
