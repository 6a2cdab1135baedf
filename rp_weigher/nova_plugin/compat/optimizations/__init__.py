"""Spares Nova work that cannot change its answer."""
