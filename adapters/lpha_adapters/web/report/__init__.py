"""Self-contained HTML files about a replay or a fit."""
