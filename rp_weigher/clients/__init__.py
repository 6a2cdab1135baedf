"""Signing in, and the REST APIs that the tools and agents call."""
