"""Ranks Nova's hosts and devices on everything Placement knows."""
