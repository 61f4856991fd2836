"""Back ends for real benches, one file each. None has met real hardware yet.

Its public names are the back ends, as entry points in pyproject.toml, and those of `links`.
"""
