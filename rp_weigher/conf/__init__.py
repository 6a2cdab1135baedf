"""Our options, and reading the files that set them."""
