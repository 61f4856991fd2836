"""The experiments of the accelerometer's final test. Their science is in `labctl.uq`."""
