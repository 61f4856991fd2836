"""Several runs, one after another."""
