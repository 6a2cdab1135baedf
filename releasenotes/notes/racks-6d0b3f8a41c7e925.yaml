---
features:
  - |
    ``resource_provider_topology_levels`` reads racks and switches from
    aggregate metadata. Server groups then spread or gather over them, and
    ``together(LEVEL)`` and ``apart(LEVEL)`` can be required or preferred, from
    a flavor or a scheduler hint. A multi-create is planned as a whole.
  - |
    A scheduler hint can prefer or avoid the traits in
    ``resource_provider_hint_traits``. The aggregate metadata
    ``resource_provider_preferred_projects`` keeps hosts for some projects.
  - |
    ``check``, ``explain`` and ``simulate`` know server groups, domains and
    hints.
upgrade:
  - |
    Install the new release with pip, so that the ``projects`` rule's entry
    point is found, and in nova-api too, so that it accepts the new rules.
