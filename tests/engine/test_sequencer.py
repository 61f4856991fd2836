from unittest.mock import Mock

import pytest

from labctl import InstrumentError
from labctl.bench import read_bench_file
from labctl.bench.demands import Demands
from labctl.bench.rack import Rack
from labctl.engine.worker.controls import Controls
from labctl.engine.worker.sequencer import Sequencer


def test_a_run_does_not_start_on_a_bias_beyond_its_set_up():
    file = read_bench_file()
    rack = Rack(file, Mock(), Mock())
    rack.bias.set_voltage(30)
    controls = Controls()
    controls.feed(None)
    Sequencer(rack, file.setups["beam"], controls, Mock(), raw=False).run(Demands())
    rack.bias.set_voltage(30)
    with pytest.raises(InstrumentError, match="already on: 30 V is beyond"):
        Sequencer(rack, file.setups["accelerometer"], controls, Mock(), raw=False).run(Demands())
