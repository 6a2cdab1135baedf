---
features:
  - |
    ``resource_provider_mode = shadow`` leaves hosts and devices to Nova, within
    the hard rules, and logs what rp-weigher would have picked.
    ``resource_provider_active_flavors`` ends it flavor by flavor. ``check``
    warns of a canary by aggregate.
  - |
    With the ``metrics`` extra, ``resource_provider_metrics_directory`` writes
    metrics for node_exporter. Alert rules are in ``etc/prometheus``.
  - |
    A refusal's log line and record name the stage that removed the last host,
    and the record is found by the server's UUID. Records are also read from
    Docker's and journald's JSON, and from ``.xz`` and ``.bz2`` files.
  - |
    The scheduler warns of an unknown ``rp_weigher:`` key, and names the nearest
    known one.
fixes:
  - |
    The log no longer blames one of Nova's filters for a hard rule, and
    ``decided by`` names the weigher of Nova's that decided. A line break in a
    name does not split a line.
