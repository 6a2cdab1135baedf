"""The built-in rules: one preference a file."""
