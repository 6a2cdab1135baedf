"""What can be said of the manual's commands without a cloud."""

import re

from rp_weigher.tests import manual

_SETS_OURS = re.compile(
    r'\bflavor (set|create) .*(rp_weigher:|=(preferred|avoided)\b)'
)

PAGE = """
Not ``rp-weigher check`` in a sentence::

   rp-weigher check \\
       --offline   # no cloud
   journalctl | rp-weigher explain --records -

::

   rp-weigher demo

#. A step::

      openstack server list

   rp-weigher is named in its prose.

   .. code-block:: console

      # rp-weigher pcie-groups
      openstack as output
      $ ID=$(openstack project show lab)
      $ pip install rp-weigher extra

.. code-block:: text

   rp-weigher as a log has it
"""


def is_validated(command):
    """Below 2.86, nova-api stores a mistyped hard rule unchecked."""
    version = re.search(r'--os-compute-api-version[ =]2\.(\d+)', command)
    return bool(version) and int(version[1]) >= 86


def test_commands_are_found_as_pages_write_them():
    assert list(manual.in_page(PAGE)) == [
        'rp-weigher check --offline',
        'journalctl | rp-weigher explain --records -',
        'rp-weigher demo',
        'openstack server list',
        'rp-weigher pcie-groups',
        'ID=$(openstack project show lab)',
    ]


def test_our_extra_specs_are_set_at_a_microversion_that_checks_them():
    setting = [c for c in manual.commands() if _SETS_OURS.search(c.text)]
    assert setting
    assert [str(c) for c in setting if not is_validated(c.text)] == []
