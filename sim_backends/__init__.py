"""Simulated instruments, wired to one shared simulated device.

They see only what real instruments would, output samples and commands, and answer from the
device's equation with noise, quantisation, delay and feedthrough.
"""
