"""Studies of design, of variables and of yield, on a table. See docs/studies.md."""
