"""Builds keystoneauth1 adapters from the configuration."""

import pathlib
from urllib import parse

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import exceptions as ks_exceptions
from keystoneauth1 import identity as ks_identity
from keystoneauth1 import loading as ks_loading
from keystoneauth1 import plugin as ks_plugin
from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.pressure import config_file

_URL_OPTIONS = ('auth_url', 'endpoint', 'endpoint_override', 'url')


def to_placement(conf: cfg.ConfigOpts) -> ks_adapter.Adapter:
    auth = _load_auth(conf, 'placement')
    if auth is None:
        raise exceptions.ConfigError(
            '[placement] auth_type is not set: give --config-file a file '
            'with a [placement] section like the one in nova.conf'
        )
    return _load_adapter(conf, 'placement', auth)


def to_prometheus(conf: cfg.ConfigOpts) -> ks_adapter.Adapter:
    auth = _load_auth(conf, 'prometheus')
    if conf.prometheus.url:
        # Prometheus itself is no OpenStack service, so it never gets the
        # token that can write to Placement.
        return _load_adapter(conf, 'prometheus', auth, conf.prometheus.url)
    auth = auth or _load_auth(conf, 'placement')
    has_catalog = isinstance(auth, ks_identity.BaseIdentityPlugin)
    if not has_catalog and not conf.prometheus.endpoint_override:
        raise exceptions.ConfigError(
            '[prometheus] url is not set, and there are no Keystone '
            'credentials to find Aetos with: set url, or endpoint_override '
            'for Aetos'
        )
    return _load_adapter(conf, 'prometheus', auth)


def _load_auth(
    conf: cfg.ConfigOpts, group: str
) -> ks_plugin.BaseAuthPlugin | None:
    ks_loading.register_auth_conf_options(conf, group)
    section = conf[group].auth_section or group
    auth_type = config_file.read_option(conf, section, 'auth_type')
    if not auth_type:
        return None
    try:
        opts = ks_loading.get_auth_plugin_conf_options(str(auth_type))
        conf.register_opts(opts, section)
        _check_section(conf, section)
        return ks_loading.load_auth_from_conf_options(conf, group)
    except ks_exceptions.NoMatchingPlugin:
        raise exceptions.ConfigError(
            f'[{section}] auth_type is {auth_type!r}, which keystoneauth does '
            f'not have: use password, for example'
        ) from None
    except (ks_exceptions.ClientException, cfg.Error, TypeError) as error:
        raise exceptions.ConfigError(f'[{section}]: {error}') from None


def _load_adapter(
    conf: cfg.ConfigOpts,
    group: str,
    auth: ks_plugin.BaseAuthPlugin | None,
    url: str | None = None,
) -> ks_adapter.Adapter:
    _check_section(conf, group)
    try:
        return ks_loading.load_adapter_from_conf_options(
            conf,
            group,
            session=ks_loading.load_session_from_conf_options(
                conf, group, auth=auth
            ),
            endpoint_override=url or conf[group].endpoint_override,
        )
    except (TypeError, ValueError) as error:
        raise exceptions.ConfigError(f'[{group}]: {error}') from None


def _check_section(conf: cfg.ConfigOpts, section: str) -> None:
    """Find now the mistakes that would later look like an outage."""
    for name in conf[section]:
        value = config_file.read_option(conf, section, name)
        if not value:
            continue
        if name in _URL_OPTIONS and not _is_plain_url(str(value)):
            raise exceptions.ConfigError(
                f'[{section}] {name} is not valid: write it as '
                f'http[s]://host[:port][/path], with no user or password'
            )
        is_path = name in ('cafile', 'certfile', 'keyfile')
        if is_path and not pathlib.Path(str(value)).exists():
            raise exceptions.ConfigError(
                f'[{section}] {name} is {value!r}, which does not exist'
            )


def _is_plain_url(text: str) -> bool:
    try:
        url = parse.urlsplit(text)
        return (
            url.scheme in ('http', 'https')
            and bool(url.hostname)
            and url.port != 0
            and '@' not in url.netloc
            and len(text.split()) == 1
        )
    except ValueError:
        return False
