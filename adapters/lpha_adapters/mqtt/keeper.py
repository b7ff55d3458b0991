"""Keeps the assets' state. The disk has a thread of its own, so that estimates never wait for it."""

import asyncio
import errno
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

from lpha_adapters.config import StateTable
from lpha_adapters.mqtt.asset import Asset
from lpha_adapters.state.claims import Claim, Claimed
from lpha_adapters.state.clips import Clip, save_clip
from lpha_adapters.state.directory import StateDirectory
from lpha_adapters.state.folder import AssetFolder
from lpha_adapters.state.requests import Request, Ticket, take_requests
from lpha_adapters.state.saved import Saved
from lpha_stream.model.model import Model

log = logging.getLogger("lpha")

_Queue: TypeAlias = dict[object, Callable[[], Awaitable[object]]]

_MOST_WAITING_CLIPS = 500
_FULL = errno.ENOSPC, errno.EDQUOT


class Keeper:
    """Claims `only` these assets, or with none, all. `patience` is for a predecessor that is still ending."""

    def __init__(
        self,
        directory: StateDirectory,
        options: StateTable,
        only: Collection[str],
        counts: Counter[str],
        patience: float,
    ) -> None:
        self.directory, self._options, self._counts = directory, options, counts
        self._claim = _claim(directory, only, patience)
        self._urgent: _Queue = {}
        self._routine: _Queue = {}
        self._clips: _Queue = {}
        self._has_work, self._thread = asyncio.Event(), ThreadPoolExecutor(1, "state")
        log.info("The state is kept in %s.", directory.path)

    @property
    def is_idle(self) -> bool:
        return not self._has_work.is_set()

    def folder(self, asset: str) -> AssetFolder:
        return AssetFolder(self.directory, asset)

    def save_soon(self, asset: Asset) -> None:
        asset.is_saved = False
        self._routine.pop(asset, None)
        self._enqueue(self._urgent, asset, partial(self.save, asset))

    def save_if_due(self, asset: Asset) -> None:
        due = asset.has_changed and time.monotonic() - asset.saved_at >= self._options.save_every
        if due and asset not in self._urgent:
            self._enqueue(self._routine, asset, partial(self.save, asset))

    def save_clip(self, clip: Clip) -> None:
        if len(self._clips) >= _MOST_WAITING_CLIPS:
            self._counts["unsaved_clips"] += 1
            return
        write = partial(save_clip, self.directory, clip, self._options.clip_bytes)
        self._enqueue(self._clips, (clip.asset, clip.name), partial(self.attempt, write, "unsaved_clips"))

    async def save(self, asset: Asset) -> None:
        """Whether or not that works, what waited for it is announced."""
        told, models, saved = asset.news.latest, asset.news.unsaved_models, asset.snapshot()
        asset.news.unsaved_models, asset.saved_at, asset.is_saved = {}, time.monotonic(), False
        asset.has_changed = bool(saved.unsent)  # They are to be struck off once they are sent.
        write = partial(self._write, saved, list(models.values()), asset.is_idle)
        asset.state_error = await self.attempt(write, "unsaved_checkpoints")
        if asset.state_error:
            waiting = sorted((models | asset.news.unsaved_models).items())
            asset.news.unsaved_models = dict(waiting[:1] + waiting[-self._options.models :])
            asset.has_changed = True
        asset.is_saved = not asset.state_error and asset not in self._urgent
        asset.news.release(told)

    async def attempt(self, write: Callable[[], None], count: str) -> str | None:
        """Returns what went wrong."""
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, write)
        except OSError as error:
            self._counts[count] += 1
            log.warning("Cannot save in %s: %s. Estimation goes on.", self.directory.path, error.strerror)
            return f"{error.strerror}."
        return None

    async def requests(self, is_served: Callable[[str], bool]) -> list[tuple[Ticket, Request]]:
        take = partial(take_requests, self.directory.requests, is_served)
        return await asyncio.get_running_loop().run_in_executor(self._thread, take)

    async def run(self) -> None:
        """The queues take turns, so that an asset whose alarms chatter starves none of them."""
        queues = self._urgent, self._routine, self._clips
        while await self._has_work.wait():
            for queue in filter(None, queues):
                try:
                    await queue.pop(next(iter(queue)))()
                except Exception:
                    self._counts["internal_errors"] += 1
                    log.exception("An internal error while saving. The service carries on.")
            if not any(queues):
                self._has_work.clear()

    def close(self) -> None:
        """The claim outlasts the last write."""
        self._thread.shutdown(cancel_futures=True)
        if self._claim:
            self._claim.close()

    def _enqueue(self, queue: _Queue, key: object, job: Callable[[], Awaitable[object]]) -> None:
        queue[key] = job
        self._has_work.set()

    def _write(self, saved: Saved, models: list[Model], idle: bool) -> None:
        folder = self.folder(saved.asset)
        folder.save(saved, models)
        folder.mark_idle(idle)
        if models:
            folder.prune(saved.health["model_version"], self._options.models)


def _claim(directory: StateDirectory, only: Collection[str], patience: float) -> Claim | None:
    try:
        directory.requests.mkdir(parents=True, exist_ok=True)
        return Claim(directory.claims, only, patience)
    except Claimed:
        raise
    except OSError as error:
        if error.errno not in _FULL:
            cause = f"Cannot keep state in {directory.path}: {error.strerror or error}."
            raise OSError(f"{cause} Give another --state-dir, or --no-state.") from None
    log.warning("The disk of %s is too full to lock it. Start no other service there.", directory.path)
    return None
