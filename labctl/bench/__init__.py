"""Instrument roles, the bench file, limits and the safe state."""

from labctl.bench.instruments.backend import Backend, Station, backends
from labctl.bench.config.bench_file import BenchFile, read_bench_file
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.devices.beam.setup import BeamSetup
from labctl.devices.setup import Setup

__all__ = [
    "AccelerometerSetup",
    "Backend",
    "BeamSetup",
    "BenchFile",
    "Setup",
    "Station",
    "backends",
    "read_bench_file",
]
