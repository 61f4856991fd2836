"""The worker's side of an emulated bench: its clock, and the NI library, are in another process."""
