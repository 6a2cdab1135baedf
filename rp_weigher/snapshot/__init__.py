"""Saves a live cloud in one file, and reads it back."""
