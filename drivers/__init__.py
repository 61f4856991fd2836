"""Back ends for real benches, one file each. None has met real hardware yet."""
