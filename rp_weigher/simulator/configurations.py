"""The scheduler settings that a simulation compares."""

from collections.abc import Iterator, Mapping, Sequence
import contextlib
import dataclasses
import pathlib
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.sandbox.gaps import Gap
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import setup
from rp_weigher.scoring import policy

STOCK = 'stock'
PLUGIN = 'rp-weigher'

# They spread, so they undo what a packing strategy does.
SPREADING_WEIGHERS = ('ram', 'cpu', 'disk', 'pci')
PACKING_STRATEGIES = (policy.PACK, policy.DEFRAGMENT)


@dataclasses.dataclass(frozen=True)
class Configuration:
    name: str
    files: Sequence[str] = ()
    # Options of [filter_scheduler], on top of the files.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def open(self, cloud: Cloud) -> Iterator[local_scheduler.LocalScheduler]:
        conf = nova_conf.NovaConf(self.files)
        try:
            overrides = self._overrides(conf)
            with (
                conf.scheduling_file() as path,
                local_scheduler.LocalScheduler(
                    cloud, overrides, [path]
                ) as scheduler,
            ):
                yield scheduler
        except setup.REFUSALS as error:
            raise exceptions.ConfigError(
                f'Nova cannot run with {" and ".join(self.files) or self.name}'
                f': {" ".join(str(error).split())}'
            ) from error

    def gaps(self) -> list[Gap]:
        """For what its files ask for that cannot run here."""
        return setup.installed(nova_conf.NovaConf(self.files))[1]

    def _overrides(
        self, conf: nova_conf.NovaConf
    ) -> local_scheduler.Overrides:
        installed, _ = setup.installed(conf)
        kept = installed[options.GROUP]['weight_classes']
        missing = set(conf.weight_classes()).difference(kept)
        values = {**installed[options.GROUP], **self.settings}
        values['weight_classes'] = [
            path for path in values['weight_classes'] if path not in missing
        ]
        return {**installed, options.GROUP: values}

    def lines(self) -> list[str]:
        """What to add to ``[filter_scheduler]`` to get this."""
        return [
            f'{name} = {",".join(value) if isinstance(value, list) else value}'
            for name, value in self.settings.items()
        ]


def stock(base: Sequence[str] = ()) -> Configuration:
    return Configuration(STOCK, base, {'weight_classes': _others(base)})


def plugin(
    base: Sequence[str] = (), strategy: str | None = None
) -> Configuration:
    settings: dict[str, Any] = {
        'weight_classes': [*_others(base), nova_conf.OUR_WEIGHERS[0]]
    }
    if strategy:
        settings[f'{options.PREFIX}strategy'] = strategy
    if strategy in PACKING_STRATEGIES:
        settings |= {f'{w}_weight_multiplier': 0.0 for w in SPREADING_WEIGHERS}
    return Configuration(strategy or PLUGIN, base, settings)


def choose(
    base: Sequence[str], strategies: Sequence[str], changes: Sequence[str]
) -> list[Configuration]:
    """Stock Nova, then what was asked for, or else the usual choices."""
    chosen = [stock(base)]
    if not strategies and not changes:
        chosen.append(plugin(base))
        strategies = PACKING_STRATEGIES[-1:]
    chosen += [plugin(base, name) for name in dict.fromkeys(strategies)]
    for path in dict.fromkeys(changes):
        nova_conf.NovaConf([*base, path]).policy()  # refuses a bad value now
        name = pathlib.Path(path).name
        if any(name == other.name for other in chosen):
            name = f'{path} ({len(chosen) + 1})'
        chosen.append(Configuration(name, [*base, path]))
    return chosen


def _others(paths: Sequence[str]) -> list[str]:
    """The files' ``weight_classes``, less ours."""
    listed = nova_conf.NovaConf(paths).weight_classes()
    return [name for name in listed if name not in nova_conf.OUR_WEIGHERS]
