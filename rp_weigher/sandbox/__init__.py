"""Nova's scheduler on a cloud that is only data."""
