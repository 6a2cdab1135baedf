"""How many servers fit, by arithmetic over every host at once."""
