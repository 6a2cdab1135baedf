"""Measurements. Run each as ``python -m benchmarks.NAME``."""
