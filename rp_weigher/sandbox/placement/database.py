"""A private SQLite database for code that expects a global one."""

from collections.abc import Iterator
import contextlib
import pathlib
from typing import Any

from oslo_db.sqlalchemy import enginefacade


class Database:
    def __init__(self, path: pathlib.Path, schema: Any) -> None:
        self._manager: Any = enginefacade.transaction_context()
        self._manager.configure(
            connection=f'sqlite:///{path}', sqlite_synchronous=False
        )
        self.engine = self._manager.writer.get_engine()
        schema.create_all(self.engine)

    @contextlib.contextmanager
    def standing_in_for(self, global_manager: Any) -> Iterator[None]:
        restore = global_manager.patch_factory(self._manager)
        try:
            yield
        finally:
            restore()

    def close(self) -> None:
        self.engine.dispose()
