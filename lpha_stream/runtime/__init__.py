"""The Monitor: alignment, estimation, refits and alarms, from readings to events."""
