"""Resumes a run that broke off, and replays one that was recorded."""
