"""The defragment strategy, and the mix of requests that it learns."""
