"""Measurements of a resonator, and fits of the same from files. See docs/resonators.md."""
