import threading
from unittest.mock import Mock

import pytest

from labctl import InstrumentError
from labctl.bench import read_bench_file
from labctl.bench.channels.control import Conditions
from labctl.bench.instruments.rack import Rack
from labctl.bench.safety.safe_state import start_clean


def test_a_run_does_not_start_on_a_bias_beyond_its_set_up():
    file = read_bench_file()
    rack = Rack(file, Mock(), Mock())
    rack["bias"].set_voltage(30)
    conditions = Conditions(rack, file.setups["beam"], threading.Event(), Mock())
    start_clean(rack, file.setups["beam"], conditions)
    assert rack["bias"].voltage() == 0
    rack["bias"].set_voltage(30)
    with pytest.raises(InstrumentError, match="already on: 30 V is beyond"):
        start_clean(rack, file.setups["accelerometer"], conditions)
