"""The immutable Model, its guards, its file format, and simulation."""
