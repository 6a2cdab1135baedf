import pytest

from rp_weigher import exceptions


@pytest.mark.parametrize(
    ('name', 'known', 'ending'),
    [
        ('smal', ['large', 'small'], "'smal': did you mean 'small'?"),
        ('SMALL', ['large', 'Small'], "'SMALL': did you mean 'Small'?"),
        ('x', ['b', 'a'], "'x'; known: 'a', 'b'"),
        ('x', [], "'x'; known: none"),
        ('x', list('abcdefghijklm'), "'k', 'l', ..."),
    ],
)
def test_no_such(name, known, ending):
    assert exceptions.no_such('flavor', name, known).endswith(ending)
