"""``simulate --load``"""

import pytest
import yaml

from rp_weigher import exceptions
from rp_weigher.simulator.inputs import load_file
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.test_load import host

OVERLOADED = 'Time that hosts are overloaded (%)'


def simulate(tmp_path, series, *arguments, **cloud):
    document = yaml.safe_dump(described.description(**cloud))
    done = commands.run(
        *('simulate', '--seeds=1', '--jobs=1', '-f', 'json', *arguments),
        *('--cloud', commands.write(tmp_path / 'cloud.yaml', document)),
        *('--load', commands.write(tmp_path / 'load.csv', series)),
        *('--compare', commands.write(tmp_path / 'ours', commands.ENABLED)),
    )
    [row] = [row for row in done.json() if row['Measure'] == OVERLOADED]
    return row['stock'], row['ours']


def test_the_plugin_keeps_servers_off_a_noisy_neighbour(tmp_path):
    """Stock Nova takes the host that has the fewest vCPUs, however busy."""
    stock, ours = simulate(
        tmp_path,
        'vm\n50\n',
        hosts=[host('noisy'), host('quiet')],
        servers=[
            described.server('a', 'c7', 'noisy', count=4, load=1),
            described.server('b', 'c8', 'quiet', count=6, load=0.05),
        ],
        workload={'requests': 10, 'mix': {'c2': 1}},
    )
    # The first boot takes one host of two from 87.5% to over 90%.
    assert (stock, ours) == (45, 0)


def test_rows_are_a_step_apart_and_start_again(tmp_path):
    found = simulate(
        tmp_path,
        'vm\n100\n10\n10\n10\n',
        '--load-step=0.5',
        hosts=[host('one')],
        servers=[described.server('a', 'c8', 'one', count=4)],
        workload={'requests': 5, 'mix': {'c1': 1}},
    )
    assert found == (33.3, 33.3)  # three rows of nine


@pytest.mark.parametrize(
    'text',
    [
        'a,b\n10,20\n30,40.5\n',
        '\ufeff\r\nTime; a; b;\r\n9:00; 10 %; 20%;\r\n;\r\n9:05;30;"40.5"\r\n',
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    path = commands.write(tmp_path / 'load.csv', text)
    assert load_file.load(str(path), 1).rows == [[0.1, 0.2], [0.3, 0.405]]


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'no value above 1'),
        ('a\n0.35\n', 'such as 35 for 35%'),
        ('10,20\n30,40\n', 'line 1: add a first row'),
        ('a\n12,5\n', 'line 2: it has more cells'),
        ('a;b\n12,5;3\n', 'decimal comma'),
        ('a,b\n12\n', "line 2: b is ''"),
        ('a\n250\n', 'at most 100'),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    path = commands.write(tmp_path / 'load.csv', text)
    with pytest.raises(exceptions.Error, match=message):
        load_file.load(str(path), 1)
