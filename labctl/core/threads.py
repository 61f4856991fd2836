"""Limits libraries to one thread, since on small matrices more would only wait for each other."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread(with_torch: bool) -> Iterator[None]:
    """Use one thread, so that a seed also gives the same result on any number of cores."""
    # A limit reaches only the libraries that are loaded.
    import_module("scipy.linalg")
    with one_torch_thread() if with_torch else nullcontext(), threadpool_limits(1, "blas"):
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
