"""Spreads an analysis's jobs over this computer's cores, or over a Dask cluster."""

import socket
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, wait
from contextlib import ExitStack
from typing import Any, TypeVar

from labctl.core.errors import InputError
from labctl.core.events import Progress

from .progress import ProgressEstimator

_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")
_CONNECT_SECONDS = 10
# A process that was orphaned, or is only waiting, leaves after this long.
_IDLE_SECONDS = 60


class ProcessPool:
    """Processes start on first use, and end with `close`."""

    def __init__(
        self,
        scheduler: str | None,
        check_cancelled: Callable[[], None],
        show: Callable[[Progress], None],
    ) -> None:
        self._scheduler, self._check_cancelled, self._show = scheduler, check_cancelled, show
        self._executor: Executor | None = None
        self._exits = ExitStack()

    def connect(self) -> None:
        """Connect to any cluster now, so that a wrong address is found before an output moves."""
        if self._scheduler:
            self._executor = self._cluster(self._scheduler)

    def map(self, function: Callable[[_Job], _Outcome], jobs: Iterable[_Job]) -> Iterator[_Outcome]:
        self._executor = executor = self._executor or self._processes()
        futures = [executor.submit(_on_one_thread, function, job) for job in jobs]
        progress = ProgressEstimator(len(futures))
        for done, future in enumerate(futures):
            self._show(progress.at(done))
            while not wait([future], timeout=0.1).done:
                self._check_cancelled()
            yield future.result()
        self._show(progress.at(len(futures)))

    def close(self) -> None:
        self._exits.close()

    def _processes(self) -> Executor:
        # Unlike the standard library's, these need no guard for __main__ in a user's script.
        import loky

        executor: Any = loky.ProcessPoolExecutor(loky.cpu_count(), timeout=_IDLE_SECONDS)
        self._exits.callback(executor.shutdown, kill_workers=True)
        return executor  # type: ignore[no-any-return]

    def _cluster(self, address: str) -> Executor:
        try:
            import distributed
        except ImportError:
            reason = "it needs Dask: install labctl with its extra, [dask]"
            raise InputError(fields={"scheduler": reason}) from None
        connect: Any = distributed.Client
        try:
            # Dask goes on knocking at a closed port, and a client that was given a malformed
            # address holds up the exit.
            place = distributed.comm.addressing.get_address_host_port(address)
            socket.create_connection(place, _CONNECT_SECONDS).close()
            client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            self._exits.callback(client.close)
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError, TimeoutError) as error:
            reason = f"no scheduler with a worker answers at {address}: {error}"
            raise InputError(fields={"scheduler": reason}) from None
        executor: Executor = client.get_executor(pure=False)
        return executor


def _on_one_thread(function: Callable[[_Job], _Outcome], job: _Job) -> _Outcome:
    """One thread also makes the outcome the same on any number of cores."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return function(job)
