"""Estimates of mode and state, from a known model."""
