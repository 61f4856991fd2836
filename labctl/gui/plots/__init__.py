"""Draws plots that are described as data, and lets the user explore them."""
