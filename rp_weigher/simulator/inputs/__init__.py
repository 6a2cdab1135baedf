"""Reads the clouds and workloads that users describe."""
