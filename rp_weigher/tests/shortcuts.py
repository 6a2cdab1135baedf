"""Spares the real services work that tells a test nothing."""

import importlib
import types


def check_each_schema_once():
    """Placement has jsonschema check its constant schemas for every request,
    which is a fifth of a test's time. The requests are still validated.
    """
    validator = importlib.import_module('jsonschema').Draft202012Validator
    check, checked = validator.check_schema, set()

    def check_schema(schema, *args, **kwargs):
        if (text := repr(schema)) not in checked:
            check(schema, *args, **kwargs)
            checked.add(text)

    validator.check_schema = staticmethod(check_schema)


def keep_sqlite_files_open():
    """oslo.db opens one for each transaction, and SQLite then reads the whole
    schema again. With Nova's, that is much of a test's time.
    """
    engines = importlib.import_module('oslo_db.sqlalchemy.engines')

    class Pool(engines.pool.QueuePool):
        # It names its logger after this, and some tests read all of ours.
        __module__ = engines.pool.QueuePool.__module__

        def __init__(self, creator, pool_size=8, max_overflow=-1, **options):
            super().__init__(creator, pool_size, max_overflow, **options)

    engines.pool = types.SimpleNamespace(
        **vars(engines.pool) | {'NullPool': Pool}
    )
