"""The demo: the real service, between an embedded broker and a simulated rover."""
