"""Repeats an experiment over parameters or channels, as the stages of one run."""
