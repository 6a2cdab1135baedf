"""One request's state, its attempts, and the fault boundary."""
