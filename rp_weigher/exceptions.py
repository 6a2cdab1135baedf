"""Errors that are meant for a person to read."""


class Error(Exception):
    """Says what is wrong, where, and how to fix it, in one line."""


class ConfigError(Error):
    """An option has a value that cannot be used."""


class SpecError(Error):
    """A flavor extra spec cannot be used."""


class UnsupportedNova(Error):
    """The installed Nova differs from the ones this plugin can wrap."""
