"""Parsing and checking the JSON and YAML documents that we read."""
