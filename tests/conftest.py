import os
import sys
import threading
import time
from contextlib import ExitStack
from importlib.resources import files
from random import Random
from unittest.mock import Mock

import psutil
import pytest
import tomlkit
from hypothesis import settings

import labctl
from labctl.bench.config.bench_file import parse_bench_text, template_text
from labctl.bench.instruments.rack import Rack

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if windows := os.environ.get("WINDIR"):
    # Off screen, Qt would find no font there, and lay the window out for wide boxes.
    os.environ.setdefault("QT_QPA_FONTDIR", rf"{windows}\Fonts")
# The processes of the tests already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Otherwise each of some 200 workers would compile labctl's sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


class Events(list):
    """A listener that keeps everything, and lets a test wait for what it expects."""

    def __init__(self):
        self.changed = threading.Condition()

    def __call__(self, event):
        with self.changed:
            self.append(event)
            self.changed.notify_all()

    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]

    def wait_for(self, kind, where=lambda event: True):
        with self.changed:
            found = self.changed.wait_for(lambda: [e for e in self.of(kind) if where(e)], 60)
        assert found, f"no {kind.__name__} came"
        return found[0]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LABCTL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["LABCTL_STATE"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def same_seeds(monkeypatch):
    """A run without a seed gets a new one, but each test gets the same series of them."""
    monkeypatch.setattr("labctl.engine.run.request.secrets", Mock(randbelow=Random(0).randrange))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Makes the test's folder the one that ~ stands for."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


@pytest.fixture
def pool_of_one(monkeypatch):
    """For tests that are not about the pool, each of whose processes takes a second to start."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture(scope="session")
def shared_bench(private_cache):
    events = Events()
    with labctl.Bench(listener=events) as opened:
        yield opened, events


@pytest.fixture
def events(shared_bench):
    shared_bench[1].clear()
    return shared_bench[1]


@pytest.fixture
def bench(shared_bench, events):
    """The simulated bench, open for all tests, since a worker takes a second to start."""
    return shared_bench[0]


@pytest.fixture(scope="session")
def real_process():
    """On Windows a virtual environment's python.exe starts a console's host, then the real one."""

    def find(pid):
        process = psutil.Process(pid)
        is_launcher = sys.platform == "win32" and sys.prefix != sys.base_prefix
        return max(process.children(), key=psutil.Process.create_time) if is_launcher else process

    return find


@pytest.fixture
def listener():
    return Events()


@pytest.fixture
def bench_file(tmp_path):
    """Writes the simulated bench's file with some text replaced or added."""

    def write(replace=(), add="", manual=()):
        text = template_text()
        by_hand = {
            f'\n{role} = {{ backend = "simulated"': f'\n{role} = {{ backend = "manual"'
            for role in manual
        }
        for old, new in (dict(replace) | by_hand).items():
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / "bench.toml"
        path.write_text(text + add, encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def emulated_text():
    """The emulated bench's file with only these roles, and some options or text changed."""

    def write(*roles, replace=(), **options):
        text = files("labctl_sim.emulators").joinpath("bench.toml").read_text("utf-8")
        for old, new in dict(replace).items():
            assert old in text
            text = text.replace(old, new)
        document = tomlkit.parse(text)
        for role in set(document["instruments"]) - set(roles) if roles else ():
            del document["instruments"][role]
        if options:
            table = document["instruments"][roles[0]]
            if "backend" in options:
                table.pop("compliance", None)
            table.update(options)
        return tomlkit.dumps(document)

    return write


@pytest.fixture
def emulate(emulated_text, tmp_path):
    """Serves emulators from this process. `path` is their bench file, and `connect` opens it."""
    from labctl_sim.emulators.emulation import Emulation

    def start(*roles, card="6366", **changes):
        emulation = stack.enter_context(Emulation(emulated_text(*roles, **changes), card))
        emulation.path = tmp_path / "emulated.toml"
        emulation.path.write_text(emulation.text, "utf-8")
        emulation.sent = []

        def connect(operator=None):
            file = parse_bench_text(emulation.text)
            rack = Rack(file, operator or Mock(), lambda kind, text: emulation.sent.append(text))
            stack.callback(rack.close)
            rack.wire("beam", 1, realtime=False)
            return rack

        emulation.connect = connect
        emulation.levels = lambda role: [c.level for c in emulation.history if c.role == role]
        return emulation

    with ExitStack() as stack:
        yield start


@pytest.fixture
def commands():
    return lambda run: [entry["text"] for entry in run.journal() if entry["kind"] == "command"]


@pytest.fixture
def assert_ends_safe(commands):
    def check(run):
        sent = commands(run)
        levels = [text for text in sent if text.startswith("bias.set_voltage")]
        assert levels[-1:] in ([], ["bias.set_voltage(0.0)"])
        last = {text: n for n, text in enumerate(sent)}
        drive_off = sent.index("daq.make_safe()", last.get("daq.start()", 0))
        ramp_ends = last.get("bias.set_voltage(0.0)", last["bias.make_safe()"])
        generator_on = max(n for n, text in enumerate(["", *sent]) if not n or "set_sine" in text)
        assert max(drive_off, sent.index("generator.make_safe()", generator_on)) < ramp_ends
        assert ramp_ends <= last["bias.make_safe()"]

    return check


@pytest.fixture
def eventually():
    """Polls for what another process does."""

    def poll(condition):
        deadline = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found

    return poll
