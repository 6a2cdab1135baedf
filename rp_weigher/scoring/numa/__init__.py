"""Where devices sit, and where a guest will land."""
