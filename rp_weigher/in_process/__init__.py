"""Runs Nova's scheduler and Placement on a described cloud, in one process."""
