"""Fits an operator's nova.conf to a scheduler that runs here, once."""

from collections.abc import Iterator
import contextlib
import logging
from typing import Any

from nova import exception as nova_exception
from nova.scheduler import filters
from oslo_config import cfg
from oslo_utils import importutils

from rp_weigher import exceptions
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring import policy

_ALL_FILTERS = 'nova.scheduler.filters.all_filters'
_MAX_COMPLAINT = 400

# What Nova raises for an option or an extra spec that it cannot use.
REFUSALS = (nova_exception.NovaException, cfg.Error, ImportError)


def installed(
    conf: nova_conf.NovaConf,
) -> tuple[local_scheduler.Overrides, list[gaps.Gap]]:
    """Takes out the filters and weighers that are not installed here."""
    option = cfg.MultiStrOpt('available_filters', default=[_ALL_FILTERS])
    available = list(filter(_imports, conf.get(options.GROUP, option)))
    weighers = list(filter(_imports, conf.weight_classes()))
    values: dict[str, Any] = {
        'available_filters': available,
        'weight_classes': weighers,
        options.PREFIX + 'decision_records': False,
    }
    found = [
        gaps.Gap(gaps.MISSING_WEIGHER, _shown(path), gaps.REORDERS)
        for path in conf.weight_classes()
        if path not in weighers
    ]
    enabled = conf.get(options.GROUP, cfg.ListOpt('enabled_filters'))
    if enabled is not None:
        classes = filters.HostFilterHandler().get_matching_classes(available)
        known = {each.__name__ for each in classes}
        values['enabled_filters'] = [n for n in enabled if n in known]
        found += [
            gaps.Gap(gaps.MISSING_FILTER, _shown(name))
            for name in enabled
            if name not in known
        ]
    if conf.has_remote_source():
        found.append(
            gaps.Gap(gaps.REMOTE_OPTIONS, 'whatever it sets', hides_hosts=True)
        )
    return {options.GROUP: values}, found


def _shown(name: str) -> str:
    """An indented line continues a value, and may be a secret."""
    return repr(name.partition('\n')[0])


def remove_chance() -> list[str]:
    """Makes the open scheduler take the best host."""
    conf = local_scheduler.CONF
    subset = conf.filter_scheduler.host_subset_size
    conf.set_override('host_subset_size', 1, options.GROUP)
    conf.set_override('shuffle_best_same_weighed_hosts', False, options.GROUP)
    # Alternates are chosen by chance too.
    conf.set_override('max_attempts', 1, 'scheduler')
    if subset == 1:
        return []
    return [
        f'With host_subset_size = {subset}, Nova takes one of the first '
        f'{subset} hosts at random.'
    ]


def leave_shadow_mode(scheduler: local_scheduler.LocalScheduler) -> list[str]:
    """For a tool that looks ahead: Nova's choice of devices is arbitrary."""
    weigher = scheduler.weigher
    if not weigher or weigher.policies.current().mode == policy.ACTIVE:
        return []
    option = f'{options.PREFIX}mode'
    local_scheduler.CONF.set_override(option, policy.ACTIVE, options.GROUP)
    return [
        f'{option} is {policy.SHADOW}, but this is for {policy.ACTIVE} mode. '
        f'Until then, Nova may choose other hosts and devices.'
    ]


@contextlib.contextmanager
def nova_errors() -> Iterator[None]:
    """Nova's refusal of an option or an extra spec, as one line."""
    try:
        yield
    except (*REFUSALS, ValueError) as error:
        text = ' '.join(str(error).split())
        # After a line break may come anything, a password included.
        text = text.partition('\\n')[0][:_MAX_COMPLAINT]
        raise exceptions.Error(
            f'Nova refuses the flavor or nova.conf: {text}'
        ) from None


@contextlib.contextmanager
def complaints() -> Iterator[list[str]]:
    """Collects what the scheduler would log about this request."""
    said: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            text = ' '.join(record.getMessage().split())
            if text.startswith('req-'):
                text = text.partition(': ')[2]
            note = f'The scheduler logs: {text[:_MAX_COMPLAINT]}'
            # The rows say as much of these.
            is_news = not text.startswith('no valid host') and (
                not record.name.startswith('nova.scheduler.filters')
            )
            if is_news and note not in said:
                said.append(note)

    handler = Collector(logging.WARNING)
    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, ('nova', 'rp_weigher')):
            stack.callback(setattr, log, 'propagate', log.propagate)
            stack.callback(log.removeHandler, handler)
            log.propagate = False
            log.addHandler(handler)
        yield said


def _imports(path: str) -> bool:
    try:
        importutils.import_class(path)
    except (ImportError, ValueError):
        return False
    return True
