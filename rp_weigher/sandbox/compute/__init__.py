"""The stand-in for nova-compute."""
