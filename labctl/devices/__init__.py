"""The kinds of device: their constants, equations, readouts and set-ups.

`device.Device` is the extension point. `beam` and `accelerometer` are built on it. Modules that
load Numba are imported only where they are needed.
"""
