"""Loopback servers that speak each instrument's protocol, and a model of the NI card.

They are written from the makers' documentation, traps included, and never from labctl's drivers'
needs alone. None has been compared with a real instrument.
"""
