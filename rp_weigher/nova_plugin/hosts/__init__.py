"""Which hosts there are, their candidates, and what a worker remembers."""
