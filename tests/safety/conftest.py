"""An emulated bench that these tests share, and a run that tells how far it has got."""

import importlib.util
import sys
import time
from itertools import pairwise
from pathlib import Path

import h5py
import pytest

import labctl
from labctl_sim.emulators.emulation import Emulation

SCRIPT = Path(__file__).with_name("phased_run.py")
ROLES = ("bias", "daq", "generator", "lock_in", "temperature_controller")
# Each process that read these would load Pint, for a quarter of a second.
WITHOUT_PINT = {'"0 degC", "80 degC"': "273.15, 353.15", '"10 uA"': "1e-5"}


class Rig(Emulation):
    def outputs(self):
        with self.present():
            world = self.world
            levels = {
                "bias": world.bias_source,
                "daq": self.card.peak,
                "sine": world.sine.amplitude,
            }
            return {name: level for name, level in levels.items() if level}

    def assert_safe_and_gentle(self):
        assert self.outputs() == {}
        assert self.world.targets.temperature == 295
        levels = [0, *(change.level for change in self.history if change.role == "bias")]
        assert max((abs(b - a) for a, b in pairwise(levels)), default=0) < 0.41


def plainly_opened(path):
    """A window in this process may be reading it, and HDF5 refuses two kinds of lock at once."""
    for _ in range(100):
        try:
            return h5py.File(path)
        except OSError as error:
            if "locking flag" not in str(error):
                raise
            time.sleep(0.05)
    return h5py.File(path)


@pytest.fixture
def rig_with(emulated_text, tmp_path):
    rigs = []

    def start(*roles, **changes):
        text = emulated_text(*roles or ROLES, **changes)
        for with_unit, in_si in WITHOUT_PINT.items():
            text = text.replace(with_unit, in_si)
        rigs.append(rig := Rig(text))
        rig.path = tmp_path / "rig.toml"
        rig.path.write_text(rig.text, "utf-8")
        return rig

    yield start
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(rig_with):
    return rig_with("bias", "daq")


@pytest.fixture(scope="session")
def phased():
    spec = importlib.util.spec_from_file_location("phased_run", SCRIPT)
    spec.loader.exec_module(
        sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    )
    return sys.modules[spec.name]


@pytest.fixture(scope="session")
def true_status():
    """The status that plain h5py finds, checked against what the file holds."""

    def read(path="run.h5"):
        if not Path(path).exists():
            return None
        with plainly_opened(path) as file:
            status, units = file.attrs["status"], len(file["data/units/unit"])
        assert status == labctl.load(path).status != "running"
        assert status != "finished" or units == labctl.load(path).parameters["count"]
        return status

    return read
