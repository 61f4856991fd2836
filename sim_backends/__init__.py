"""Simulated instruments, wired to one shared simulated device.

They see only what real instruments would, output samples and commands, and answer from the
device's equation with noise, quantisation, delay and feedthrough. labctl reaches them only
through the entry points `labctl.simulator`.
"""
