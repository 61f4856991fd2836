"""What keeps the device from harm: before a run, during it, and when it ends."""
