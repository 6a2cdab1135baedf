"""Copies a running cloud from Nova's own databases."""
