"""Draws plots to files, and writes a run as one HTML page."""
