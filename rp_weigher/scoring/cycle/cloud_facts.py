"""What a scheduler worker learns of the cloud from the hosts on offer."""

from collections.abc import Callable, Collection, Mapping
import dataclasses

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


def added(
    request: model.Request,
    offers: Mapping[str, Collection[object]],
    host_of: Callable[[str], model.Host],
    policy_of: Callable[[str], Policy],
) -> model.Request:
    """The request itself, if these hosts show nothing new."""
    if not request.cloud_has_devices and any(
        held and scarce.stock(host_of(host), policy_of(host))
        for host, held in offers.items()
    ):
        request = dataclasses.replace(request, cloud_has_devices=True)

    if request.cloud_has_devices:
        known = request.highest_cpu_ratio
        ratio = model.highest_cpu_ratio(map(host_of, offers), known)
        if ratio > known:
            request = dataclasses.replace(request, highest_cpu_ratio=ratio)

    # The load is read again if the last look took in far fewer hosts.
    if not request.load or len(offers) > 2 * request.load.hosts:
        cpus = (host_of(host).shared_cpus() for host in offers)
        if load := cpu_load.CloudLoad.of(cpus):
            request = dataclasses.replace(request, load=load)

    surveyed = request.survey.hosts if request.survey else 1
    if request.keeps_room and len(offers) > surveyed:
        hosts = ((host_of(host), policy_of(host)) for host in offers)
        survey = need_guesses.survey(hosts, len(offers))
        request = dataclasses.replace(request, survey=survey)
    return request
