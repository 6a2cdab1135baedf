"""The scheduling loop, and the state of one request as it runs."""
