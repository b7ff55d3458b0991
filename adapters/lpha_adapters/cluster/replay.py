"""Logs replayed on a cluster, one to a task. Dask runs the task of a dead worker again."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from distributed import Client

from lpha_adapters.replay.playback import Outcome, Playback, play
from lpha_stream.errors import InputError
from lpha_stream.runtime.events import TimedEstimates

_AHEAD = 4  # logs for each thread, whose estimates may wait for an earlier log's


class RemoteLogs:
    """Starts to replay the logs. With `estimates`, the workers keep those for `collect`."""

    def __init__(self, client: Client, playback: Playback, logs: Sequence[Path], estimates: bool) -> None:
        self._tasks = (
            client.submit(_play, playback, log, log.absolute(), estimates, pure=False) for log in logs
        )
        threads = max(sum(client.nthreads().values()), 1)
        self._pending = deque(islice(self._tasks, _AHEAD * threads if estimates else None))

    def collect(self, on_estimates: Callable[[TimedEstimates], None] | None) -> Outcome:
        """Waits for the next log, in their order."""
        result: tuple[Outcome, list[TimedEstimates]] = self._pending.popleft().result()
        self._pending.extend(islice(self._tasks, 1))
        if on_estimates:
            for estimates in result[1]:
                on_estimates(estimates)
        return result[0]


def _play(playback: Playback, log: Path, path: Path, estimates: bool) -> tuple[Outcome, list[TimedEstimates]]:
    """A worker has a working directory of its own, but the results name the log as the user did."""
    if not path.exists():
        raise InputError(f"{log}: a worker finds no such file. Every worker must see it, as {path}.")
    kept: list[TimedEstimates] = []
    outcome = play(playback, path, kept.append if estimates else None)
    outcome.log, outcome.warnings = log, [each.replace(str(path), str(log)) for each in outcome.warnings]
    return outcome, kept
