"""Logs through the same Monitor as live data, and their scores."""
