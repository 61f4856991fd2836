"""Instrument roles, the bench file, limits and the safe state."""

from .backend import Backend, Station, backends
from .bench_file import BenchFile, read_bench_file
from .setups import AccelerometerSetup, BeamSetup, Setup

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
