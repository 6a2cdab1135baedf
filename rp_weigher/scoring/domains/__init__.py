"""Racks, switches and other domains, for requests of several servers."""
