"""The installed experiments, sorted into groups."""

from typing import NamedTuple

from labctl.core.errors import InputError
from labctl.devices.device import find_device
from labctl.engine import experiment_names, find_experiment

_FIRST_GROUPS = ("Resonators", "Accelerometer", "Reservoir", "Fit a file", "Studies", "Bench")
_BROKEN = "Cannot be loaded"


class Entry(NamedTuple):
    group: str
    name: str
    summary: str


def entries() -> list[Entry]:
    """This imports every experiment, which takes a while."""
    found = [_entry(name) for name in experiment_names()]
    ranks = {group: n - len(_FIRST_GROUPS) for n, group in enumerate(_FIRST_GROUPS)}
    return sorted(found, key=lambda entry: (ranks.get(entry.group, 0), entry))


def _entry(name: str) -> Entry:
    try:
        kind = find_experiment(name)
        device = find_device(kind.device) if kind.device else None
    except InputError as error:
        return Entry(_BROKEN, name, str(error))
    _, *folders, _ = f".{kind.__module__}".split(".")
    if len(folders) > 1:
        group = folders[-1].replace("_", " ").capitalize()
    else:
        group = (device.group or str(kind.device).capitalize()) if device else "Bench"
    if group == "Resonators" and not kind.may_use_setup():
        group = "Fit a file"
    return Entry(group, name, kind.summary())
