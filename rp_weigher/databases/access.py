"""Reaches the databases and services that a nova.conf names.

None of this goes into Nova's global configuration, where the sandbox's
scheduler would find it. No error quotes an address: it may hold a password.
"""

from collections.abc import Iterator, Sequence
import contextlib
from typing import Any

from keystoneauth1 import exceptions as ks_exceptions
from keystoneauth1 import loading
from nova import objects
from nova.conf import utils as conf_utils
from oslo_config import cfg
import sqlalchemy as sa

from rp_weigher import exceptions
from rp_weigher.clients import catalog
from rp_weigher.clients import placement
from rp_weigher.clients import sign_in
from rp_weigher.conf import reader

# As long as Nova itself waits for a cell.
TIMEOUT_SECONDS = 60

# By MySQL's error number.
_CAUSES = {
    1044: 'the user may not read it',
    1045: 'the user or the password is wrong',
    1049: 'there is no database of that name',
    1054: "its tables are not those of this Nova's release",
    1142: 'the user may not read it',
    1146: "it lacks Nova's tables",
    2003: 'cannot connect to its server',
    1969: f'a query took more than {TIMEOUT_SECONDS} seconds',
    3024: f'a query took more than {TIMEOUT_SECONDS} seconds',
    2013: 'its server stopped answering',
}


class Unreadable(exceptions.Error):
    """A database cannot be read. The message is the cause alone."""


class Access:
    """Raises ConfigError."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._conf = reader.load(paths)
        self.place = ', '.join(paths)

    def api_database(self) -> contextlib.AbstractContextManager[Any]:
        url = self._text('api_database', 'connection')
        if not url:
            raise exceptions.ConfigError(
                f'{self.place}: [api_database] connection is not set; give '
                f"the scheduler's nova.conf, not a compute node's"
            )
        return self._connect(url, 'api_database')

    def cell(self, url: str) -> contextlib.AbstractContextManager[Any]:
        """``url`` is a cell mapping's, and may be a template."""
        base = self._text('database', 'connection')
        if '{' in url:
            if not base:
                raise Unreadable(
                    'its address is a template, and [database] connection is '
                    'not set'
                )
            # Nova, too, takes what it cannot fill in as it stands.
            with contextlib.suppress(LookupError, ValueError):
                url = objects.CellMapping._format_url(url, base)
        return self._connect(url, 'database')

    def down_after(self) -> float | None:
        """Seconds of silence; None if heartbeats are not in the database."""
        if self._text('DEFAULT', 'servicegroup_driver') not in (None, 'db'):
            return None
        limit, interval = (
            int(self._value('DEFAULT', cfg.IntOpt(name, default=default)))
            for name, default in (
                ('service_down_time', 60),
                ('report_interval', 10),
            )
        )
        return limit if limit > interval else int(interval * 2.5)

    def services(self) -> tuple[placement.Client, catalog.Cyborg]:
        """Both sign in as [placement] says. Sends nothing yet."""
        conf = self._conf
        conf_utils.register_ksa_opts(conf, 'placement', 'placement')
        conf_utils.register_ksa_opts(conf, 'cyborg', 'accelerator', False)
        try:
            auth = loading.load_auth_from_conf_options(conf, 'placement')
            session = loading.load_session_from_conf_options(
                conf, 'placement', auth=auth
            )
            session.timeout = session.timeout or sign_in.TIMEOUT_SECONDS
            for_placement, for_cyborg = (
                loading.load_adapter_from_conf_options(
                    conf, section, session=session
                )
                for section in ('placement', 'cyborg')
            )
        except (ks_exceptions.ClientException, cfg.Error, TypeError) as error:
            raise exceptions.ConfigError(
                f'{self.place}: cannot sign in as [placement] says '
                f'({type(error).__name__}); check auth_type and the options '
                f'that it needs, and write $$ for a dollar sign'
            ) from None
        if auth is None:
            raise exceptions.ConfigError(
                f'{self.place}: [placement] auth_type is not set; give all '
                f"of the scheduler's files with --config-file"
            )
        return placement.Client(for_placement), catalog.Cyborg(for_cyborg)

    @contextlib.contextmanager
    def _connect(self, url: str, section: str) -> Iterator[Any]:
        """One transaction, never committed. Raises Unreadable."""
        try:
            address = sa.engine.make_url(url).update_query_string(
                self._text(section, 'connection_parameters') or ''
            )
            is_pymysql = address.get_driver_name() == 'pymysql'
            engine = sa.create_engine(
                address,
                poolclass=sa.pool.NullPool,
                connect_args={'read_timeout': TIMEOUT_SECONDS}
                if is_pymysql
                else {},
            )
        except ImportError as error:
            raise Unreadable(f'install its driver, {error.name}') from None
        except (sa.exc.ArgumentError, ValueError):
            raise Unreadable('its address is not a database URL') from None
        try:
            with engine.connect() as connection:
                _limit_queries(connection)
                yield connection
        except sa.exc.DBAPIError as error:
            number, *_ = error.orig.args or [None]
            raise Unreadable(
                _CAUSES.get(number)
                or f'it cannot be opened, or is not a database of Nova '
                f'({type(error.orig).__name__})'
            ) from None

    def _text(self, section: str, name: str) -> Any:
        return self._value(section, cfg.StrOpt(name, secret=True))

    def _value(self, section: str, option: cfg.Opt) -> Any:
        if section != 'DEFAULT':
            return reader.value(self._conf, section, option)
        if option.dest not in self._conf:
            self._conf.register_opt(option)
        return reader.registered_value(self._conf, None, option.dest)


def _limit_queries(connection: Any) -> None:
    """A server goes on with a query whose client has given up."""
    if getattr(connection.dialect, 'is_mariadb', False):
        limit = f'max_statement_time = {TIMEOUT_SECONDS}'
    elif connection.dialect.name == 'mysql':
        limit = f'max_execution_time = {TIMEOUT_SECONDS * 1000}'
    else:
        return
    connection.exec_driver_sql(f'SET SESSION {limit}')
