"""Keeping a model current: the window, the schedule, refits, commissioning and drift."""
