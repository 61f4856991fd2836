"""Every message-based driver, against each way in which a link fails."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from time import perf_counter
from unittest.mock import Mock

import pytest
import pyvisa
import serial
from hypothesis import given
from hypothesis import strategies as st

from labctl import InputError, InstrumentError
from labctl.bench import Station
from labctl.bench.instruments.backend import WallClock, find_backend
from labctl_drivers.links import Link

# What to ask while the link fails, and something else whose right answer is known.
QUESTIONS = {
    "bias": ("settings", "voltage", 0),
    "generator": ("settings", "live_output", ""),
    "lock_in": ("settings", "live_output", ""),
    "pressure_gauge": ("settings", "pressure", 100),
    "pressure_controller": ("settings", "pressure", 100),
    "temperature_controller": ("settings", "temperature", 295),
    "stage": ("settings", "angle", 0),
}


def build(role, backend, **options):
    kind = find_backend(role, backend)
    return kind(Station(WallClock(), Mock(), Mock()), kind.Options.parse(options))


@pytest.mark.parametrize("role", QUESTIONS)
def test_a_spoilt_reply_is_an_error_and_never_the_next_answer(emulate, role, eventually):
    emulation = emulate(role, timeout=0.25)
    instrument = emulation.connect().instruments[role]
    spoilt, other, right = QUESTIONS[role]

    def answer():
        try:
            return [getattr(instrument, other)()]
        except InstrumentError:
            return None

    for fault in ("late", "partial", "drop"):
        emulation.inject(role, fault)
        with pytest.raises(InstrumentError, match=r"127\.0\.0\.1.*Check that it is on"):
            getattr(instrument, spoilt)()
        if role == "pressure_controller":
            # Its frames all look alike, so only a new value tells a stale one.
            right = emulation.world.around.pressure = emulation.world.targets.pressure = 2 * right
        assert eventually(answer) == [right if right == "" else pytest.approx(right, abs=0.2)]


class Scripted:
    """An instrument that answers Qn with n, after as many timeouts as the script says."""

    name = advice = ""

    def __init__(self):
        self.lines, self.delays = [], []

    def write(self, text):
        self.lines.append([self.delays.pop() if self.delays else 0, text[1:]])

    def read_line(self, seconds):
        if self.lines[0][0]:
            self.lines[0][0] -= 1
            raise TimeoutError
        return self.lines.pop(0)[1]

    def discard(self):
        pass


@given(st.lists(st.integers(0, 3), max_size=12))
def test_no_run_of_late_replies_puts_answers_out_of_step(delays):
    link = Link(port := Scripted(), "", 1, Mock())
    link.identify("Qidentity", "identity", "")
    port.delays = delays
    answers = {}
    for n in range(45):
        try:
            answers[n] = link.ask_number(f"Q{n}")
        except InstrumentError:
            continue
    assert all(answer == n for n, answer in answers.items())
    assert 44 in answers


def test_visa_over_a_serial_line_gets_back_in_step(emulate):
    """Unlike a socket's, a serial port's late reply outlasts the port's reopening."""
    pty, tty = pytest.importorskip("pty"), pytest.importorskip("tty")
    smu = emulate("bias", terminator="cr").served["bias"].emulator
    far, near = pty.openpty()
    tty.setraw(near)
    heard, held_back = [], []

    def serve():
        pending = b""
        with suppress(OSError):
            while received := os.read(far, 1000):
                *messages, pending = (pending + received).split(b"\r")
                for message in messages:
                    heard.append(message)
                    held_back.extend(filter(None, [smu.answer(message.decode())]))
                    while held_back and not message.endswith((b"RANG?", b"ERR?")):
                        os.write(far, held_back.pop(0).encode() + b"\r")

    threading.Thread(target=serve, daemon=True).start()
    address = f"ASRL{os.ttyname(near)}::INSTR"
    with closing(build("bias", "keithley-2400", address=address, visa="@py", timeout=0.2)) as bias:
        with pytest.raises(InstrumentError, match=r"the Keithley 2400 at ASRL.* did not answer"):
            bias.link.ask(":SOUR:VOLT:RANG?")
        assert bias.link.ask_number(":SOUR:VOLT?") == 0
    os.close(near)
    assert b"\n" not in b"".join(heard)


@pytest.fixture
def keithley_on_a_serial_port(emulate, monkeypatch):
    """Every serial port leads to the emulator. Gives the names opened, and a list of set-ups."""
    url = f"socket://127.0.0.1:{emulate('bias', terminator='cr').served['bias'].server.port}"
    names, reconfigured, open_port = [], [], serial.serial_for_url

    def opened(name, **settings):
        names.append(name)
        port = open_port(url, **settings)
        port._reconfigure_port = lambda: reconfigured.append(name)
        return port

    monkeypatch.setattr(serial, "serial_for_url", opened)
    return names, reconfigured


def test_visa_never_reconfigures_a_serial_port_in_use(keithley_on_a_serial_port):
    _, reconfigured = keithley_on_a_serial_port
    with closing(build("bias", "keithley-2400", address="ASRL3::INSTR", visa="@py")) as bias:
        assert reconfigured
        reconfigured.clear()
        bias.set_voltage(1)
        assert (bias.voltage(), reconfigured) == (1, [])


@pytest.mark.parametrize("alias", ["COM3", "com3", "Bias_SMU"])
def test_an_alias_gets_the_settings_of_the_port_behind_it(
    keithley_on_a_serial_port, monkeypatch, alias
):
    manager = pyvisa.ResourceManager("@py")
    info = manager.resource_info
    monkeypatch.setattr(
        manager, "resource_info", lambda name, **k: info(name.replace("Bias_SMU", "ASRL3"), **k)
    )
    with closing(build("bias", "keithley-2400", address=alias, visa="@py")) as bias:
        assert (bias.options.resolved_address(), bias.voltage()) == ("ASRL3::INSTR", 0)
    assert keithley_on_a_serial_port[0] in (["3"], ["COM3"])


def test_an_unknown_alias_or_a_mistyped_address_is_named():
    with pytest.raises(InstrumentError, match="knows no alias 'Nobody'"):
        build("bias", "keithley-2400", address="Nobody", visa="@py")
    for address in "?", "", "COM 3":
        with pytest.raises(InputError, match="not a VISA address"):
            build("bias", "keithley-2400", address=address, visa="@py")


def test_a_write_does_not_inherit_what_a_read_left_of_its_timeout(emulate):
    link = emulate("bias").connect()["bias"].link
    assert link.probe("*IDN?", "KEITHLEY")
    assert link.port._resource.timeout == 2000


@pytest.mark.parametrize(("options", "found"), [({}, True), ({"baud": 19200}, False)])
def test_the_stage_is_found_on_its_usb_port(emulate, monkeypatch, options, found):
    open_port = serial.serial_for_url

    def usb_port(url, **settings):
        port = open_port(url, **settings)
        if port.baudrate != 921_600:
            port.write = len
        return port

    monkeypatch.setattr(serial, "serial_for_url", usb_port)
    assert ("stage" in emulate("stage", timeout=0.2, **options).connect().instruments) == found


def test_output_off_goes_out_before_the_link_is_in_step(emulate):
    emulation = emulate("bias", timeout=0.1)
    bias = emulation.connect()["bias"]
    bias.set_voltage(5)
    emulation.inject("bias", "partial")
    with pytest.raises(InstrumentError):
        bias.voltage()
    emulation.sent.clear()
    bias.make_safe()
    assert ":OUTP 0" in emulation.sent[0]
    assert emulation.world.bias_source == 0


def test_threads_do_not_mix_their_exchanges(emulate):
    gauge = emulate("pressure_gauge").connect()["pressure_gauge"]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: (gauge.settings, gauge.pressure)[n % 2](), range(40)))
    assert found == [gauge.settings(), 100] * 20
    assert (found[0]["sensors"], found[0]["unit"]) == ("PKR,noSEn", "0")


def test_connecting_changes_no_output(emulate):
    emulation = emulate()
    live = ("daq", "bias", "generator", "lock_in", "temperature_controller")
    for role in live:
        emulation.inject(role, "already_on")
    before = list(emulation.history)
    rack = emulation.connect()
    rack.snapshot()
    assert tuple(role for role, found in rack.instruments.items() if found.live_output()) == live
    assert rack["bias"].voltage() == 8.5
    assert list(emulation.history) == before


def test_what_is_missing_is_named_with_what_to_do():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"TCPIP0::127.0.0.1::{unheard.getsockname()[1]}::SOCKET"
        with pytest.raises(InstrumentError, match="Check that it is on"):
            build("bias", "keithley-2400", address=address, visa="@py")
    with pytest.raises(InstrumentError, match="Install NI-VISA"):
        build("bias", "keithley-2400", address=address, visa="no-such-library.dll@ivi")
    with pytest.raises(InstrumentError, match=r"no-such-port cannot be opened.*list_ports"):
        build("stage", "esp301", port="no-such-port")


def test_a_silent_or_wrong_instrument_is_missing_and_the_others_connect(emulate):
    emulation = emulate("lock_in", "bias", "stage", timeout=0.2)
    emulation.served["lock_in"].emulator._identity = "Stanford_Research_Systems,SR830,s/n1,ver1.07"
    rack = emulation.connect()
    assert list(rack.instruments) == ["bias", "stage"]
    assert "SR830 stops at 102 kHz" in rack.missing["lock_in"]
    emulation.inject("lock_in", "silence")
    rack.connect()
    assert "did not answer" in rack.missing["lock_in"]


@pytest.mark.parametrize(
    ("role", "framing"),
    [
        ("pressure_gauge", (9600, 8, "N", 1, False)),
        ("pressure_controller", (19200, 8, "N", 1, False)),
        ("temperature_controller", (57600, 7, "O", 1, False)),
        ("stage", (19200, 8, "N", 1, True)),
    ],
)
def test_serial_framing_which_a_socket_would_not_show(emulate, monkeypatch, role, framing):
    opened, open_port = [], serial.serial_for_url
    monkeypatch.setattr(
        serial, "serial_for_url", lambda *a, **k: opened.append(open_port(*a, **k)) or opened[-1]
    )
    emulate(role).connect()
    (port,) = opened
    assert (port.baudrate, port.bytesize, port.parity, port.stopbits, port.rtscts) == framing
    assert None not in (port.timeout, port.write_timeout)


def test_the_lake_shore_gets_its_rest_between_exchanges(emulate):
    emulation = emulate("temperature_controller")
    heater, emulator = (
        emulation.connect()["temperature_controller"],
        emulation.served["temperature_controller"].emulator,
    )
    heard, answer = [], emulator.answer
    emulator.answer = lambda message: heard.append(perf_counter()) or answer(message)
    heater.set_temperature(300)
    assert min(later - earlier for earlier, later in pairwise(heard)) > 0.03
