---
features:
  - |
    ``rp-weigher capacity`` counts sets of flavors with ``--mix``, tries the
    loss of every host or rack with ``--without-each``, says when growth stops
    fitting with ``--forecast``, and writes a page with ``--report``. ``--add``
    joins described hosts and flavors to the cloud of any tool. ``etc`` has a
    Grafana dashboard, and alerts on capacity.
  - |
    ``rp-weigher explain --server`` explains the server's last failed
    operation, and ``--for-tenant`` words that for its owner. ``explain
    --records`` alone sums up a log. Decision records gain the time, the flavor
    and the operation.
