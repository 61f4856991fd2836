"""The page of runs that wait for their turn."""
