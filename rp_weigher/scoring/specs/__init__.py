"""A flavor's extra specs, and the affinity rules in them."""
