"""Refits take turns on one thread."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lpha_stream.runtime.refit import Refit, RefitJob

log = logging.getLogger("lpha")

_PAUSE = 0.1  # seconds


class Refits:
    def __init__(self) -> None:
        self._waiting: dict[str, tuple[RefitJob, Callable[[Refit], None]]] = {}
        self._has_work = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting)

    def submit(self, asset: str, job: RefitJob, deliver: Callable[[Refit], None]) -> None:
        """A job replaces the asset's waiting one, and takes its place in the queue."""
        self._waiting[asset] = job, deliver
        self._has_work.set()

    def withdraw(self, asset: str) -> None:
        self._waiting.pop(asset, None)

    async def run(self, paused: Callable[[], bool]) -> None:
        thread, loop = ThreadPoolExecutor(1, "refit"), asyncio.get_running_loop()
        try:
            while await self._has_work.wait():
                if paused():
                    await asyncio.sleep(_PAUSE)
                elif self._waiting:
                    job, deliver = self._waiting.pop(next(iter(self._waiting)))
                    deliver(await loop.run_in_executor(thread, _attempt, job))
                else:
                    self._has_work.clear()
        finally:
            thread.shutdown(wait=False)


def _attempt(job: RefitJob) -> Refit:
    try:
        return job.run()
    except Exception as error:  # The model in use stays, which is always safe.
        log.exception("A refit failed.")
        return Refit(None, f"it failed: {error!r:.200}", 0, based_on=job.current.version)
