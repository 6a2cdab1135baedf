"""Nova's real scheduler, run in this process on a copy of a cloud."""
