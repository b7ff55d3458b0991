"""Models from logs."""
