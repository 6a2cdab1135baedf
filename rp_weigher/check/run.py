"""Runs every check that its inputs allow."""

from collections.abc import Sequence
import importlib.util
import logging

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import flavor_requests
from rp_weigher.check import flavors
from rp_weigher.check import host_aggregates
from rp_weigher.check import loading
from rp_weigher.check import pci
from rp_weigher.check import servers
from rp_weigher.check import settings
from rp_weigher.check import unread
from rp_weigher.check import weighers
from rp_weigher.check import width
from rp_weigher.cloud import emptied
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import aliases
from rp_weigher.conf import nova_conf
from rp_weigher.conf import policies
from rp_weigher.pcie import overlap
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring import names
from rp_weigher.scoring.policy import Policy

LOG = logging.getLogger(__name__)


_DEFAULT_MAX_RESULTS = 1000


def configuration(conf: nova_conf.NovaConf) -> finding.Findings:
    yield from settings.enabling(conf)
    yield from loading.weighers(conf)
    yield from loading.filters(conf)
    yield from settings.spelling(conf)
    yield from settings.misplaced(conf)
    yield from settings.lines(conf)
    yield from settings.values(conf)[1] + weighers.read(conf)[1]
    policy = policy_of(conf)
    yield from weighers.scoring_off(policy)
    yield from settings.needless_flavors(policy)
    yield from weighers.balance(policy)
    yield from weighers.metrics(conf, policy)
    yield from pci.Aliases(conf, _has_nova()).problems
    if conf.get('pci', aliases.OPTION) and not _has_nova():
        LOG.warning('Nova is not installed here, so no alias was judged.')


def installed_nova() -> finding.Findings:
    """Only where Nova is installed, as it is beside the scheduler."""
    if not _has_nova():
        return
    from rp_weigher.sandbox.nova import installed_nova

    for problem in installed_nova.problems():
        yield finding.warning('the installed Nova', problem)


def policy_of(conf: nova_conf.NovaConf) -> Policy:
    """With the default in place of each bad value."""
    return policies.beside_nova(
        settings.values(conf)[0],
        weighers.read(conf)[0],
        conf.get('pci', aliases.OPTION),
    )


def devices(
    conf: nova_conf.NovaConf, cyborg_files: Sequence[str], sysfs: str | None
) -> finding.Findings:
    subject = 'PCIe device groups'
    cyborg = nova_conf.NovaConf(cyborg_files)
    if conf.has_remote_source() or cyborg.has_remote_source():
        yield finding.warning(
            subject,
            'are not checked, because [DEFAULT] config_source would be '
            'fetched: check copies of the files without it',
        )
        return
    for problem in overlap.find_in_files(cyborg_files, conf.paths, sysfs):
        yield finding.error(subject, problem)


def against_cloud(conf: nova_conf.NovaConf, cloud: Cloud) -> finding.Findings:
    policy = policy_of(conf)
    providers = cloud.providers.values()
    traits = {names.canonical(t) for each in providers for t in each.traits}
    yield from settings.unmatched(cloud, policy, traits)
    yield from host_aggregates.overrides(cloud, policy)
    yield from host_aggregates.domains(cloud, policy.topology_levels)
    for flavor in cloud.flavors.values():
        yield from flavors.on_domains(flavor, policy.topology_levels)
    yield from host_aggregates.canary(cloud, policy)
    of_flavors = list(_flavors(conf, cloud, traits))
    yield from of_flavors
    yield from unread.aggregate_keys(conf, cloud, policy)
    yield from servers.overuse(cloud)
    empty = emptied.of(cloud)
    known = pci.Aliases(conf, _has_nova())
    yield from known.against(empty)
    if not known.problems:
        yield from _unbootable(conf, empty, of_flavors)
    yield from unread.flavors_and_groups(conf, cloud, policy)
    yield from servers.check(conf, cloud, policy)


def _has_nova() -> bool:
    """If so, it is ready to import."""
    offline.skip_route_lookup()
    return importlib.util.find_spec('nova') is not None


def _unbootable(
    conf: nova_conf.NovaConf, empty: Cloud, said: Sequence[finding.Finding]
) -> finding.Findings:
    """A flavor that has a finding is tried once that is mended."""
    subjects = {each.subject for each in said}
    tried = [
        each
        for each in empty.flavors.values()
        if flavors.subject(each) not in subjects
    ]
    if not (tried and empty.hosts):
        return
    try:
        offline.require_sim_extra('nova', 'placement', 'numpy')
        from rp_weigher.check import unbootable

        yield from unbootable.check(conf, empty, tried)
    except exceptions.Error as error:
        LOG.warning(
            'No flavor was tried on the hosts: %s',
            exceptions.printable(str(error)),
        )


def _flavors(
    conf: nova_conf.NovaConf, cloud: Cloud, traits: set[str]
) -> finding.Findings:
    known = flavor_requests.read_aliases(conf)
    option = cfg.IntOpt('max_placement_results', min=1)
    limit = conf.get('scheduler', option) or _DEFAULT_MAX_RESULTS
    trees = cloud.trees()
    hosts = [trees[host.uuid] for host in cloud.hosts]
    if len(hosts) > limit:
        yield finding.warning(
            '[scheduler] max_placement_results',
            f'at {limit}, some of the {len(hosts)} hosts may never be '
            f'weighed: raise it',
        )
    policy = policy_of(conf)
    for flavor in cloud.flavors.values():
        groups = flavor_requests.groups(flavor.extra_specs, known)
        yield from flavors.check(flavor, groups, traits)
        yield from width.check(flavor, groups, hosts, limit, policy.accelerate)
