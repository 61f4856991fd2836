"""Writes api.md from the docstrings of the public names: python docs/make_api.py"""

import inspect
import re
from pathlib import Path
from typing import Annotated, get_args, get_origin

from pydantic import BaseModel

import labctl

HEADING = """# Python API

This page describes every public name. [Python](python.md) shows how to use them together.
`python docs/make_api.py` writes it from the docstrings, which `help()` and your editor also show.

The examples run on the simulated bench, after these lines:

```pycon
{}
```
"""
PREPARATION = """\
>>> import labctl
>>> import numpy as np
>>> bench = labctl.Bench()
>>> run = bench.run("sweep", points=9, dwell=0.01, out="sweep.h5")"""
# A name belongs to the first chapter that has the start of its module's name.
CHAPTERS = {
    "Running experiments": ("engine.bench", "engine.run.job", "engine.plan", "engine.recipe"),
    "Queues": ("engine.queue",),
    "Runs, files and reports": ("storage", "readers", "report"),
    "Fits and learned models": ("fitting", "uq", "surrogates"),
    "Writing an experiment": ("engine", "core.results", "core.parameters", "core.units"),
    "Steps and drives": ("core.steps", "core.drives"),
    "Plots": ("core.plots",),
    "Errors": ("core.errors",),
    "Extending labctl": ("",),
}
SECTION = re.compile(r"(?m)^(\w[\w ]*)\n-{3,}\n")


def public_objects():
    """Return the public classes and functions by name. Type aliases can have no docstring."""
    found = {name: getattr(labctl, name) for name in labctl.__all__}
    found["readers.read_table"] = labctl.readers.read_table
    return {
        n: each for n, each in found.items() if isinstance(each, type) or inspect.isfunction(each)
    }


def members(owner):
    """Return the public methods and properties of a class that have a docstring."""
    kinds = (property, classmethod, staticmethod, type(members))
    return {
        name: getattr(owner, name)
        for name, each in (vars(owner) if isinstance(owner, type) else {}).items()
        if isinstance(each, kinds) and each.__doc__ and not name.startswith(("_", "model_"))
    }


def sections(thing):
    """Split a docstring at its NumPy-style headings. The opening text has an empty title."""
    opening, *rest = SECTION.split(inspect.cleandoc(thing.__doc__ or ""))
    return {"": opening} | dict(zip(rest[::2], rest[1::2], strict=True))


def parameters(thing):
    if isinstance(thing, property):
        return []
    try:
        # Pydantic sets a model's own signature only once the model has been used.
        is_model = isinstance(thing, type) and issubclass(thing, BaseModel)
        found = inspect.signature(thing.__init__ if is_model else thing).parameters.values()
    except ValueError:
        return []
    return [each for each in found if each.name != "self"]


def call(name, thing):
    """Write how it is called. A default is shown only if that is the same on every system."""

    def shown(each):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.default is each.empty:
            return stars + each.name
        is_plain = (
            isinstance(each.default, bool | int | float | str | None) and each.name != "shell"
        )
        return f"{each.name}={repr(each.default) if is_plain else '...'}"

    is_called = "Parameters" in sections(thing) or inspect.isroutine(thing)
    return f"{name}({', '.join(map(shown, parameters(thing)))})" if is_called else name


def as_markdown(title, text):
    if title == "Examples":
        return f"```pycon\n{text.strip()}\n```"
    if title in ("", "Notes"):
        return text.strip()
    items = []
    for entry in re.split(r"\n(?=\S)", text.strip()):
        head, _, meaning = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        label = f"`{name}`" + f" ({kind})" * bool(kind)
        items.append(f"- {label}{': ' * bool(meaning)}{' '.join(meaning.split())}")
    return f"{title}:\n\n" + "\n".join(items)


def entry(name, thing):
    parts = [f"### {name}", f"`{call(f'labctl.{name}', thing)}`"]
    parts += [as_markdown(*section) for section in sections(thing).items()]
    for member, own in members(thing).items():
        parts.append(f"#### `{call(f'{name}.{member}', own)}`")
        parts += [as_markdown(*section) for section in sections(own).items()]
    return "\n\n".join(parts)


def chapter_of(thing):
    module = thing.__module__.removeprefix("labctl.")
    return next(title for title, starts in CHAPTERS.items() if module.startswith(starts))


def quantities():
    rows = ["| Type | Unit | The set-up's limit that bounds it |", "|---|---|---|"]
    for name in labctl.__all__:
        if get_origin(alias := getattr(labctl, name)) is Annotated:
            unit = get_args(alias)[1]
            rows.append(f"| `{name}` | {unit.symbol} | {unit.limit or ''} |")
    text = "A field of one of these types holds a float, and also takes text with a unit."
    return f"## Quantities\n\n{text}\n\n" + "\n".join(rows)


def events():
    rows = ["| Event | Meaning |", "|---|---|"]
    for kind in get_args(labctl.events.Event):
        fields = ", ".join(each.name for each in parameters(kind))
        rows.append(f"| `{kind.__name__}({fields})` | {kind.__doc__.splitlines()[0]} |")
    text = "The listener of a `Bench` gets these events, which are in `labctl.events`."
    return f"## Events\n\n{text}\n\n" + "\n".join(rows)


def page():
    chapters = {title: {} for title in CHAPTERS}
    for name, thing in sorted(public_objects().items(), key=lambda item: item[0].swapcase()):
        chapters[chapter_of(thing)][name] = entry(name, thing)
    contents = ["| Chapter | Names |", "|---|---|"]
    for title, entries in chapters.items():
        links = (f"[`{name}`](#{anchor(name, chapters)})" for name in entries)
        contents.append(f"| {title} | {', '.join(links)} |")
    parts = [HEADING.format(PREPARATION).strip(), "\n".join(contents)]
    for title, entries in chapters.items():
        parts += [f"## {title}", *entries.values()]
    return "\n\n".join([*parts, quantities(), events()]) + "\n"


def anchor(name, chapters):
    """Headings that differ only in case, such as run and Run, get a number from the second on."""
    alike = [each for names in chapters.values() for each in names if each.lower() == name.lower()]
    return name.lower().replace(".", "") + (f"-{alike.index(name)}" if alike.index(name) else "")


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8", newline="\n")
