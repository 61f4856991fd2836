"""The accelerometer's final test: lots, extractors, the bench's calibration, and studies."""
