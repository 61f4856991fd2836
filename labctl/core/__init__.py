"""Units, errors, and the plain types that cross layers: steps, events, results and plots.

`labctl` itself exports their public names. None is imported here, which keeps `--help` instant.
"""
