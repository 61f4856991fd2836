"""The capacitive accelerometer."""
