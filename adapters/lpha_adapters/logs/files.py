"""A log's bytes and text, gzipped or not."""

import gzip
import io
from pathlib import Path
from typing import Any


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The suffix that gives the format: `.csv` for `run.CSV.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


class LogFile(io.RawIOBase):
    """A file that ends quietly where a gzip stream breaks off, and then has `cut_off` set."""

    def __init__(self, path: Path) -> None:
        self.cut_off = False
        self.bytes_read = 0
        self._file: io.BufferedIOBase = io.BytesIO()  # For close() to find, should opening fail
        self._file = gzip.GzipFile(path) if is_gzipped(path) else path.open("rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._file.readinto1(buffer)
        except EOFError:
            self.cut_off = True
            return 0
        self.bytes_read += size
        return size

    def close(self) -> None:
        self._file.close()
        super().close()

    def text(self) -> io.TextIOWrapper:
        """The file as UTF-8, with every kind of line end read as a newline."""
        return io.TextIOWrapper(io.BufferedReader(self), encoding="utf-8-sig", errors="replace")
