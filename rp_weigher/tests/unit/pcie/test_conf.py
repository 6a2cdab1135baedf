import pytest

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pcie import conf

HEAD = '[pcie_groups]\nenabled = pair\n[pcie_group_pair]\n'
PAIR = HEAD + 'members = 10de:2330, 15b3:1021\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding='utf-8'):
        path = tmp_path / 'cyborg.conf'
        path.write_bytes(text.encode(encoding))
        return conf.read_kinds(reader.load([str(path)]))

    return read


@pytest.mark.parametrize(
    'members',
    [
        '10de:2330*2, 15b3:1021',
        '10DE:2330 * 2,15B3:1021,',
        '[10de:2330]*2; 0x15b3:0x1021',
        '10de:2330 15b3:1021 10de:2330',
        '"10de:2330*2, 15b3:1021"',
        '10de:2330*2\n  15b3:1021*1',
    ],
)
def test_spellings_of_members(read, members):
    [kind] = read(f'{HEAD}members = {members}\n'.replace('\n', '\r\n'))

    assert kind.members == {'10de:2330': 2, '15b3:1021': 1}
    assert (kind.scope, kind.size) == ('switch', 3)


def test_names_and_scopes_in_any_case(read):
    [kind] = read(PAIR.replace('pair', 'Gpu-Nic') + 'scope = NUMA\n')

    assert kind.resource_class == 'CUSTOM_PCIE_GROUP_GPU_NIC'
    assert kind.scope == 'numa'


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (HEAD, r'\[pcie_group_pair\] members is not set'),
        (HEAD + 'members = 10de', "'10de' is not a member"),
        (HEAD + 'members = 10de:2330*0', 'count of 1 or more'),
        (HEAD + 'members = 10de:2330*129', '128 at most'),
        (PAIR + 'scope = socket', 'use switch or numa'),
        (PAIR + 'split_cards = maybe', r'\[pcie_group_pair\] split_cards'),
        (PAIR + 'deny_addresses = 3b', "deny_addresses: '3b' is not a PCI"),
        (PAIR + 'deny_addresses = 0000:3b', 'write it as 0000:3b:00.0'),
        (PAIR + 'allow_addresses = 0000:3b:00.8', 'is not a PCI address'),
        (PAIR + 'deny = 3b:00.0', "no option 'deny'.*deny_addresses"),
        (PAIR + 'deny_addresses = 3b:00.0 # ours', 'line 5.*line of its own'),
        (PAIR + '[pcie_group_piar]\ndeny_addresses = 3b:00.0', 'is not read'),
        (PAIR + '[DEFAULT]\ndeny_addresses = 3b:00.0', 'line 6.*is not read'),
        (PAIR.replace('pair', 'a.b'), 'cannot name a kind'),
        ('\ufeff' + PAIR, 'line 1: .*byte order mark'),
        ('enabled = pair', 'line 1: Section must be started'),
        (
            PAIR.replace('= pair', '= a-b, a_b').replace('pair', 'a-b')
            + '[pcie_group_a_b]\nmembers = 10de:2330',
            'both be CUSTOM_PCIE_GROUP_A_B',
        ),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(exceptions.ConfigError, match=message):
        read(text)


def test_utf16_is_named(read):
    with pytest.raises(exceptions.ConfigError, match='save it as UTF-8'):
        read(PAIR, 'utf-16')


def test_a_broken_line_is_not_quoted(read):
    with pytest.raises(exceptions.ConfigError, match='line 5') as caught:
        read(PAIR + 'password hunter2\n')

    assert 'hunter2' not in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(exceptions.ConfigError, match=r'absent\.conf: No such'):
        reader.load([str(tmp_path / 'absent.conf')])


def test_later_files_in_a_directory_win(tmp_path):
    (tmp_path / '10.conf').write_text(PAIR + 'scope = switch')
    (tmp_path / '20.conf').write_text('[pcie_group_pair]\nscope = numa')

    [kind] = conf.read_kinds(reader.load([str(tmp_path)]))

    assert kind.scope == 'numa'


def test_every_line_of_a_deny_list_counts(tmp_path, caplog):
    (tmp_path / '10.conf').write_text(
        f'{PAIR}deny_addresses = 29:00.*, 2a:00.0\ndeny_addresses = 3b:00.*'
    )
    (tmp_path / '20.conf').write_text(f'{HEAD}deny_addresses = 4c:00.0')

    [kind] = conf.read_kinds(reader.load([str(tmp_path)]))

    for bus in ('29', '2a', '3b', '4c'):
        assert any(one.matches(f'0000:{bus}:00.0') for one in kind.deny)
    assert not caplog.text


def test_another_repeated_option_names_the_line_that_is_lost(read, caplog):
    [kind] = read(f'{PAIR}scope = switch\n\n# Later\nscope = numa')

    assert kind.scope == 'numa'
    assert 'line 5: scope is lost, because line 8 sets it' in caplog.text
