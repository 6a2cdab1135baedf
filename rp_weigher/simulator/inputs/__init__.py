"""Reads the workloads that users describe."""
