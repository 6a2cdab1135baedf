"""What a scheduler worker learns of the cloud from the hosts on offer."""

from collections.abc import Callable, Collection, Mapping, Sequence
import dataclasses

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import last_room
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


def added(
    request: model.Request,
    hosts: Sequence[model.Host],
    offers: Mapping[str, Collection[object]],
    policy_of: Callable[[str], Policy],
) -> model.Request:
    """The request itself, if these hosts show nothing new."""
    if not request.cloud_has_devices and any(
        offers[host.uuid] and scarce.stock(host, policy_of(host.uuid))
        for host in hosts
    ):
        request = dataclasses.replace(request, cloud_has_devices=True)

    if request.cloud_has_devices or request.seeks_locality:
        request = _with_cpu_ratio(request, hosts)

    # The load is read again if the last look took in far fewer hosts.
    if not request.load or len(hosts) > 2 * request.load.hosts:
        cpus = (host.shared_cpus() for host in hosts)
        if load := cpu_load.CloudLoad.of(cpus):
            request = dataclasses.replace(request, load=load)

    return _with_survey(request, hosts, policy_of)


def with_pressure(
    request: model.Request,
    hosts: Sequence[model.Host],
    policy_of: Callable[[str], Policy],
) -> model.Request:
    """``hosts`` must be all that the request can choose from."""
    if not last_room.under_pressure(request, hosts, policy_of):
        return request
    request = dataclasses.replace(request, meets_pressure=True)
    if not (request.cloud_has_devices or request.minds_load):
        request = _with_cpu_ratio(request, hosts)
    return _with_survey(request, hosts, policy_of)


def _with_cpu_ratio(
    request: model.Request, hosts: Sequence[model.Host]
) -> model.Request:
    ratio = model.highest_cpu_ratio(hosts, request.highest_cpu_ratio)
    if ratio > request.highest_cpu_ratio:
        return dataclasses.replace(request, highest_cpu_ratio=ratio)
    return request


def _with_survey(
    request: model.Request,
    hosts: Sequence[model.Host],
    policy_of: Callable[[str], Policy],
) -> model.Request:
    surveyed = request.survey.hosts if request.survey else 1
    if request.keeps_room and len(hosts) > surveyed:
        seen = ((host, policy_of(host.uuid)) for host in hosts)
        survey = need_guesses.survey(seen, len(hosts))
        request = dataclasses.replace(request, survey=survey)
    return request
