"""The ``rp-weigher`` command: one module a subcommand."""
