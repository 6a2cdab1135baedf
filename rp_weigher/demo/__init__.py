"""A few boots with and without the plugin."""
