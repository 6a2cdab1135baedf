"""Builds a host's candidates, so that Placement need not list them all."""
