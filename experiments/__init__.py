"""The experiments that come with labctl, one file each.

Its public names are the experiments' commands, which pyproject.toml lists as entry points.
"""
