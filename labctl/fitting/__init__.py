"""Fits of sweeps, decays and calibrations: arrays in, estimates with errors out."""
