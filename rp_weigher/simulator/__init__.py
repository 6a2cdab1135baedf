"""Replays workloads on a cloud, and compares configurations."""
