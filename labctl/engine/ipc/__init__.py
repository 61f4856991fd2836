"""The pipe between the front process and the worker process."""
