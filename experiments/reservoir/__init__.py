"""The beam as a reservoir computer."""
