"""Finds mistakes in nova.conf, flavors and aggregates."""
