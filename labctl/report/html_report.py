"""Writes a run as one HTML page that needs no other file and runs no script."""

import base64
import json
from collections.abc import Iterator, Mapping
from html import escape
from os import PathLike
from pathlib import Path

import numpy as np

from labctl.core.errors import InputError
from labctl.core.paths import user_path
from labctl.core.plots import Plot
from labctl.core.results import readable
from labctl.engine import Recipe
from labctl.storage import Run, load
from labctl.storage.atomic_files import new_file
from labctl.storage.csv_export import heading
from labctl.storage.layout import SCAN
from labctl.storage.run_summary import (
    instrument_texts,
    parameter_texts,
    provenance_texts,
    row_count,
    stream_texts,
)

from .colour_scales import on_shared_scales
from .plot_export import picture

_MOST_ROWS = 200
_MOST_PLOTS = 60
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff;
       max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0; overflow-wrap: anywhere }
h2 { margin-top: 1.6em; border-bottom: 1px solid #d0d7de }
table { border-collapse: collapse }
th, td { padding: 2px 18px 2px 0; text-align: left; vertical-align: top }
th { color: #57606a; font-weight: 500 }
td, pre, .flag { white-space: pre-wrap; overflow-wrap: anywhere }
pre { background: #f6f8fa; padding: .7em; font-size: 13px }
summary { cursor: pointer; margin: .4em 0 }
.flag { background: #fff4e0; border-left: 4px solid #b45309; padding: .5em .8em }
.plots { display: grid; gap: 1em 2em;
         grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)) }
.plots img { width: 100%; break-inside: avoid }
.rows { overflow: auto; max-height: 30em; font-size: 13px }
.rows th, .rows td { white-space: pre }
"""


def write_report(run: Run | str | PathLike[str], out: str | PathLike[str]) -> Path:
    """Write one web page with a run's plots, results, settings and provenance.

    Parameters
    ----------
    run : Run, str or Path
        The run, or its file.
    out : str or Path
        The new file, which ends in .html. No file is overwritten.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> labctl.write_report("sweep.h5", "sweep.html").name
    'sweep.html'
    """
    if (path := user_path(out)).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, so {path.name} should end in .html")
    page = "\n".join(_page(run if isinstance(run, Run) else load(run)))
    with new_file(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _page(run: Run) -> Iterator[str]:
    title = escape(f"{run.experiment}: {run.sample}" if run.sample else run.experiment)
    yield '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f"<title>{title}{' (simulated)' * run.simulated}</title>\n<style>{_STYLE}</style>"
    yield f"</head>\n<body>\n<h1>{title}</h1>\n<p>{escape(run.started.replace('T', ' '))}</p>"
    yield from (f'<p class="flag">{escape(text)}</p>' for text in _flags(run))
    yield _pairs({"note": run.note})
    results = {name: value for name, value in run.results.items() if name != "warnings"}
    yield "<h2>Results</h2>" + (_pairs(readable(results, run.result_units)) or "<p>None.</p>")
    if plots := on_shared_scales(run.plots()):
        images = "".join(_image(plot, run.simulated) for plot in plots[:_MOST_PLOTS])
        more = f"<p>The first {_MOST_PLOTS} of {len(plots)}.</p>" * (len(plots) > _MOST_PLOTS)
        yield f'<h2>Plots</h2>{more}<div class="plots">{images}</div>'
    if tables := [name for name in run.tables if run.streams[name].rows]:
        yield "<h2>Tables</h2>"
        yield from (_rows(run, name) for name in tables)
    yield "<h2>Settings</h2>" + _pairs(parameter_texts(run))
    yield from _provenance(run)
    yield "</body>\n</html>\n"


def _flags(run: Run) -> Iterator[str]:
    if run.simulated:
        yield "SIMULATED DATA: this run measured no real device."
    if run.status != "finished":
        yield f"This run is {run.status}, so its results are not final. {run.error}".strip()
    yield from (f"Warning: {text}" for text in run.results.get("warnings") or ())


def _provenance(run: Run) -> Iterator[str]:
    facts = {"file": str(run.path), "bench file": run.bench_path} | provenance_texts(run)
    yield "<h2>Provenance</h2>" + _pairs(facts | {"note": ""})
    if run.instruments:
        yield "<h3>Instruments</h3>" + _pairs(instrument_texts(run))
    yield "<h3>Recorded</h3>" + (_pairs(stream_texts(run)) or "<p>No streams.</p>")
    yield "<h3>To repeat it</h3>"
    try:
        recipe = Recipe.of(run)
        yield _folded("Linux or macOS", recipe.command("posix"))
        yield _folded("Windows PowerShell", recipe.command("powershell"))
        yield _folded("Python", recipe.python())
    except InputError as error:
        yield f'<p class="flag">{escape(str(error))}</p>'
    yield "<h3>In full</h3>" * bool(run.bench or run.setup_values)
    yield _folded("Bench file", run.bench)
    for title, values in (("Set-up", run.setup_values), ("Instruments", run.instruments)):
        yield _folded(title, json.dumps(values, indent=2, ensure_ascii=False) if values else "")


def _image(plot: Plot, simulated: bool) -> str:
    try:
        data = base64.b64encode(picture(plot, "svg", simulated)).decode()
    except InputError as error:
        return f'<p class="flag">{escape(str(error))}</p>'
    return f'<img alt="{escape(plot.title)}" src="data:image/svg+xml;base64,{data}">'


def _pairs(lines: Mapping[str, str]) -> str:
    rows = "".join(
        f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>"
        for name, text in lines.items()
        if text
    )
    return rows and f"<table>{rows}</table>"


def _rows(run: Run, name: str) -> str:
    stream, columns = run.streams[name], next(run.chunks(name, _MOST_ROWS))
    head = "".join(f"<th>{escape(heading(*column))}</th>" for column in stream.units.items())
    texts = (np.char.mod("%.9g", v) if v.dtype.kind == "f" else v for v in columns.values())
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>"
        for row in zip(*texts, strict=True)
    )
    share = f"the first {_MOST_ROWS} of " * (stream.rows > _MOST_ROWS)
    return (
        f"<details{' open' * (name == SCAN)}>"
        f"<summary>{escape(name)}: {share}{row_count(stream.rows)}</summary>"
        f'<div class="rows"><table><tr>{head}</tr>{body}</table></div></details>'
    )


def _folded(title: str, text: str) -> str:
    return text and f"<details><summary>{title}</summary><pre>{escape(text)}</pre></details>"
