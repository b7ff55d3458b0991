"""Side-by-side timing. The contestants take turns, so that a busy machine slows them alike."""

import time
from collections.abc import Callable
from pathlib import Path

from lpha_stream import Model

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def plant(name: str) -> Model:
    return Model.load(ROOT / "replay_data" / f"{name}.json")


def race(
    *calls: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each call's best time, in seconds, after one run that compiles."""
    best = [float("inf")] * len(calls)
    for turn in range(rounds + 1):
        for k, call in enumerate(calls):
            started = clock()
            call()
            best[k] = min(best[k], clock() - started) if turn else best[k]
    return best


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
