"""The resonant beam between two electrodes."""
