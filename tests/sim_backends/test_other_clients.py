"""Other people's clients drive the emulators, so that ours cannot share a misreading with them."""

import math
from contextlib import closing

import lakeshore
import pytest
from pymeasure.instruments import agilent, keithley, newport, srs
from pymeasure.instruments.lakeshore import LakeShore3xx
from qcodes.instrument_drivers import Keithley, Keysight, Lakeshore, stanford_research

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def serve(emulate):
    def start(role, *others):
        emulation = emulate(role, *others)
        emulation.port = emulation.served[role].server.port
        emulation.address = f"TCPIP0::127.0.0.1::{emulation.port}::SOCKET"
        return emulation

    return start


def pymeasure(kind, emulation, write="\n", read="\n"):
    client = kind(
        emulation.address, visa_library="@py", write_termination=write, read_termination=read
    )
    emulation.closing = closing(client.adapter.connection)
    return client


def qcodes(kind, emulation):
    return closing(kind("client", emulation.address, visalib="@py"))


def test_pymeasure_drives_the_keithley(serve):
    smu = pymeasure(keithley.Keithley2400, emulation := serve("bias"))
    with emulation.closing:
        smu.reset()
        smu.source_mode, smu.source_voltage_range = "voltage", 200
        smu.compliance_current, smu.source_voltage = 1e-6, 30
        assert (smu.check_errors(), emulation.world.bias_source) == ([], 0)
        # Measuring is what switches the output on here.
        assert (smu.current, smu.voltage) == pytest.approx((1e-9, 30))
        assert smu.measure_all()["voltage"] == emulation.world.bias_source == 30
        smu.source_voltage = 3
        smu.disable_source()
        assert (smu.source_enabled, smu.check_errors(), emulation.world.bias_source) == (
            False,
            [],
            0,
        )


def test_qcodes_drives_the_keithley(serve):
    with qcodes(Keithley.Keithley2400, emulation := serve("bias")) as smu:
        smu.reset()
        smu.mode("VOLT"), smu.rangev(200), smu.compliancei(1e-6), smu.volt(30), smu.output(True)
        assert (smu.volt(), smu.curr()) == pytest.approx((30, 1e-9))
        assert (emulation.world.bias_source, smu.ask("SYST:ERR?")) == (30, '0,"No error"')


def test_pymeasure_drives_the_keysight(serve):
    generator = pymeasure(agilent.Agilent33500, emulation := serve("generator"))
    with emulation.closing:
        generator.shape, generator.frequency = "SIN", 190e3
        generator.amplitude_unit, generator.amplitude, generator.output = "VPP", 1, True
        assert generator.check_errors() == []
        # Set for 50 ohm, it gives an electrode twice the amplitude.
        assert (emulation.world.sine.frequency, emulation.world.sine.amplitude) == (190e3, 1)
        generator.ch_1.output_load = "INF"
        assert (generator.ch_1.amplitude, emulation.world.sine.amplitude) == (2, 1)


def test_qcodes_drives_the_keysight(serve):
    with qcodes(Keysight.Keysight33522B, emulation := serve("generator")) as generator:
        one = generator.ch1
        one.function_type("SIN"), one.frequency(1e5), one.amplitude_unit("VRMS"), one.amplitude(0.5)
        one.offset(0), one.output("ON")
        assert (one.output(), one.amplitude(), generator.error()[0]) == ("ON", 0.5, 0)
        assert emulation.world.sine.amplitude == pytest.approx(math.sqrt(2))


@pytest.fixture
def lock_in(serve):
    """With 5 V peak of drive, of which 0.2% reaches its input."""
    emulation = serve("lock_in", "generator")
    rack = emulation.connect()
    rack["generator"].set_sine(5e3, 5)
    emulation.settle = lambda: rack.clock.sleep(0.5)
    emulation.rms = pytest.approx([0.01 / math.sqrt(2), 0], abs=1e-4)
    return emulation


def test_qcodes_drives_the_lock_in(lock_in):
    with qcodes(stanford_research.SR865A, lock_in) as client:
        client.frequency(189_146.4), client.amplitude(0.1), client.sensitivity(1e-3)
        client.time_constant(0.01), client.filter_slope(24), client.reference_source("EXT")
        assert (client.frequency(), client.sensitivity(), client.ask("SCAL?")) == (
            189_146,
            1e-3,
            "9",
        )
        assert (lock_in.world.sine.time_constant, lock_in.world.sine.order) == (0.01, 4)
        lock_in.settle()
        assert list(client.get_values("X", "Y")) == lock_in.rms


def test_pymeasure_drives_the_lock_in(lock_in):
    client = pymeasure(srs.SR860, lock_in)
    with lock_in.closing:
        client.time_constant, client.sine_voltage, client.reference_source = 3e-3, 0.25, "EXT"
        assert (client.sine_voltage, lock_in.world.sine.time_constant) == (0.25, 3e-3)
        lock_in.settle()
        assert client.snap("X", "Y") == lock_in.rms


def test_the_makers_client_drives_the_lock_in(lock_in):
    # It needs xdrlib, which left Python in 3.13.
    client = pytest.importorskip("srsinst.sr860", exc_type=ImportError).SR860(
        "tcpip", "127.0.0.1", lock_in.port
    )
    try:
        assert client.check_id()[0] == "SR865A"
        client.signal.time_constant, client.ref.reference_source = 0.01, "external"
        assert client.signal.time_constant == lock_in.world.sine.time_constant == 0.01
        lock_in.settle()
        assert list(client.data.get_values("X", "Y")) == lock_in.rms
        lock_in.inject("lock_in", "overload")
        assert client.status.overload == 1 << 4
    finally:
        client.disconnect()


def test_the_makers_client_drives_the_lake_shore(serve):
    emulation = serve("temperature_controller")
    with lakeshore.Model336(ip_address="127.0.0.1", tcp_port=emulation.port) as client:
        assert client.get_kelvin_reading("A") == 295
        assert not client.get_input_reading_status("A").sensor_units_overrange
        client.set_setpoint_ramp_parameter(1, False, 0)
        client.set_control_setpoint(1, 310)
        assert emulation.world.targets.temperature == 295
        client.set_heater_range(1, client.HeaterRange.LOW)
        assert emulation.world.targets.temperature == 310
        client.all_heaters_off()
        assert emulation.world.targets.temperature == 295


def test_qcodes_and_pymeasure_drive_the_lake_shore(serve):
    with qcodes(
        Lakeshore.LakeshoreModel336, emulation := serve("temperature_controller")
    ) as client:
        assert client.A.temperature() == 295
        client.output_1.setpoint(300), client.output_1.output_range("low")
        assert (client.output_1.setpoint(), emulation.world.targets.temperature) == (300, 300)
    client = pymeasure(LakeShore3xx, emulation, read="\r\n")
    with emulation.closing:
        client.output_1.setpoint = 305
        assert (client.output_1.range, emulation.world.targets.temperature) == ("low", 305)
        assert 295 <= client.input_A.kelvin < 305


def test_pymeasure_drives_the_stage(serve, eventually):
    controller = pymeasure(newport.ESP300, emulation := serve("stage"), "\r", "\r\n")
    with emulation.closing:
        axis = controller.x
        axis.disable(), axis.home()
        assert [error.error for error in controller.errors] == ["20"]
        axis.enable(), axis.home()
        axis.position = 11.5
        eventually(lambda: axis.motion_done)
        assert (axis.position, axis.units, controller.errors) == (11.5, "degree", [])
        assert math.degrees(emulation.world.around.angle) == pytest.approx(10)
