"""Physical constants in SI units."""

VACUUM_PERMITTIVITY = 8.8541878128e-12
STANDARD_GRAVITY = 9.80665
# What the simulated chamber holds until a run sets it.
USUAL_PRESSURE = 100.0
ROOM_TEMPERATURE = 295.0
