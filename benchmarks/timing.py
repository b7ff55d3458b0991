"""What the benchmarks share: side-by-side timing, and tables for docs/benchmarks.md."""

import argparse
import contextlib
import io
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
    """Each call's best time, in seconds, after one run that compiles.

    The contestants take turns, so that a busy machine slows them alike.
    """
    best = [float("inf")] * len(calls)
    for turn in range(rounds + 1):
        for k, call in enumerate(calls):
            started = clock()
            call()
            best[k] = min(best[k], clock() - started) if turn else best[k]
    return best


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print(f"| {' | '.join(map(_cell, cells))} |", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def main(name: str, tables: dict[str, Callable[[], None]]) -> None:
    """Prints the tables that are asked for. With --write, each also replaces its copy in the docs."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}")
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    options, page = parser.parse_args(), ROOT / "docs/benchmarks.md"
    if unknown := set(options.tables) - tables.keys():
        parser.error(f"there is no table {unknown.pop()!r}")
    for table in options.tables or tables:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            tables[table]()
        print(printed.getvalue(), end="", flush=True)
        if options.write:
            before, marker, rest = page.read_text().partition(f"<!-- {name} {table} -->\n")
            page.write_text(before + marker + printed.getvalue() + rest[rest.index("\n<!-- end -->") :])
