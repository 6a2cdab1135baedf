"""What is replaced in Nova, and what we know of its code and its objects."""
