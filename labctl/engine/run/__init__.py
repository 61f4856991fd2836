"""One run in the front process, from its request to the closing of its file."""
