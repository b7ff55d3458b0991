"""Reaching a Dask cluster, or starting one on this machine."""

import logging
import re
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lpha_adapters.extras import missing_extra
from lpha_stream.errors import InputError

try:
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, LocalCluster, Worker, WorkerPlugin
except ModuleNotFoundError:
    raise missing_extra("--cluster", "cluster") from None

_LOOPBACK, _MOST_WORKERS = "127.0.0.1", 256
_CONNECTING, _FIRST_WORKER = 10, 60  # seconds
_LOCAL = {
    # Dask opens its HTTP ports regardless. They serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker has one core. Its profiler would take the GIL a hundred times a second.
    "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": 1,
    "distributed.worker.profile.enabled": False,
}


class _SparedByCtrlC(WorkerPlugin):  # type: ignore[misc]
    """The terminal signals every process of the command, but workers must live until they have saved."""

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """`address` is a scheduler's, or `local` for a worker on each core, or `local:N` for N workers."""
    with ExitStack() as stack:
        client = stack.enter_context(_client(address, stack))
        try:
            client.wait_for_workers(1, _FIRST_WORKER)
        except TimeoutError:
            raise ConnectionError(f"The cluster at {address} has no workers.") from None
        try:
            yield client
        except KilledWorker:
            raise ChildProcessError(
                "One task has killed several workers. Check their memory and logs."
            ) from None


def _client(address: str, stack: ExitStack) -> Client:
    if local := re.fullmatch(r"local(?::(.*))?", address):
        stack.enter_context(dask.config.set(_LOCAL))
        return Client(stack.enter_context(_local_cluster(local[1])), set_as_default=False)
    try:
        return Client(address, timeout=_CONNECTING, set_as_default=False)
    except ValueError:
        raise InputError(f"--cluster is {address!r}, but needs tcp://HOST:PORT, local or local:N.") from None
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None


def _local_cluster(workers: str | None) -> LocalCluster:
    if workers is not None and not (workers.isdecimal() and 1 <= int(workers) <= _MOST_WORKERS):
        raise InputError(f"--cluster local:N takes from 1 to {_MOST_WORKERS} workers, not {workers!r}.")
    return LocalCluster(
        n_workers=int(workers or CPU_COUNT),
        threads_per_worker=1,
        processes=True,
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        silence_logs=logging.ERROR,
        plugins=[_SparedByCtrlC()],
    )
