"""The experiments that come with labctl, one file each."""
