"""Runs Nova's filters on a copy of a cloud, and says why they refuse."""
