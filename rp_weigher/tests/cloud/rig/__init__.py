"""Starts, drives and stops a real cloud on loopback."""
