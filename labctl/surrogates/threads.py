"""The matrices here are small, so further threads would only wait for each other."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread(with_torch: bool) -> Iterator[None]:
    """It also makes a seed give the same result on any number of cores."""
    # A limit reaches only the libraries that are loaded.
    import_module("scipy.linalg")
    with ExitStack() as stack:
        if with_torch:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1, "blas"))
        yield
