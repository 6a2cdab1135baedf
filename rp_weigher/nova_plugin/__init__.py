"""The scheduler's and the API's side of the plugin."""
