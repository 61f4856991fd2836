"""The signal paths, which play drives and record the response."""
