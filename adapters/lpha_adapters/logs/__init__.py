"""Reading logs in the formats that robots record, and writing tables."""

from lpha_adapters.logs.formats import open_log
from lpha_adapters.logs.log import Log, Readings
from lpha_adapters.logs.writer import TableWriter

__all__ = ["Log", "Readings", "TableWriter", "open_log"]
