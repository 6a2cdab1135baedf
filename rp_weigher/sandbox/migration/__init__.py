"""Moves servers between hosts, as Nova would allow."""
