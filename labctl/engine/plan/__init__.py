"""Walks a plan and checks it, before anything plays."""
