"""From the filter's innovations to alarms. docs/alarms.md describes the methods."""
