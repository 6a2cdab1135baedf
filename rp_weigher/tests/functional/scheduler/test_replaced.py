"""The architecture page is true of what the plugin does to Nova."""

import json
import pathlib
import pkgutil
import re
import subprocess
import sys

PAGE = pathlib.Path(__file__).parents[4] / 'doc/source/architecture.rst'
# In a process of its own, where Nova is still untouched.
PROGRAM = """
import json, sys
from rp_weigher.tests import conftest
from rp_weigher.tests.functional.scheduler import lab


def functions():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith('nova.') and '.tests' not in name:
            owners = {name.rpartition('.')[2]: module}
            for key, value in vars(module).items():
                if isinstance(value, type) and value.__module__ == name:
                    owners[key] = value
            for title, owner in owners.items():
                for key, value in vars(owner).items():
                    if callable(value):
                        found[name, f'{title}.{key}'] = value
    return found


def boot(stock):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size())
    with lab.scheduler(cloud, stock) as nova:
        assert nova.boot(nova.spec(lab.flavor()))
        hosts = nova.manager.host_manager
        parts = [hosts, hosts.weight_handler]
        parts += [*hosts.enabled_filters, *hosts.weighers]
        return {
            key
            for part in parts
            for key in vars(part)
            if callable(getattr(type(part), key, None))
        }


own_hooks = boot(stock=True)
before = functions()
hooks = boot(stock=False) - own_hooks
after = functions()
replaced = [key[1] for key in before if before[key] is not after[key]]
print(json.dumps([replaced, sorted(hooks)]))
"""


def section(start, end):
    return PAGE.read_text().partition(start)[2].partition(end)[0]


def test_it_lists_all_that_is_replaced_and_hooked():
    out = subprocess.check_output([sys.executable, '-c', PROGRAM], text=True)
    replaced, hooks = json.loads(out.splitlines()[-1])
    for_behaviour, for_speed = (
        re.findall(r'\* - ``(.+)``', section(f'Replaced for {what}', end))
        for what, end in [('behaviour', 'list-table'), ('speed', 'Nova says')]
    )
    assert sorted(replaced) == sorted(for_behaviour + for_speed)
    assert (len(for_behaviour), len(for_speed)) == (5, 6)
    assert hooks == sorted(re.findall('``(.+?)``', section('classes:', '.')))


def test_the_code_that_it_walks_through_exists():
    text = section('One request, step by step', '.. _replaced:')
    names = re.findall(r'``([a-z]+(?:\.\w+)+)``', text)
    assert len(names) > 8
    for name in names:
        is_whole = name.startswith(('scoring', 'simulator'))
        package = 'rp_weigher' if is_whole else 'rp_weigher.nova_plugin'
        assert pkgutil.resolve_name(f'{package}.{name}')
