"""Boots simulated requests: on the real scheduler, or faster on arrays."""
