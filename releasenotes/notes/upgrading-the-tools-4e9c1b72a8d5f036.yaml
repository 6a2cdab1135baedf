---
upgrade:
  - |
    Snapshots are written as version 4, and saved plans as version 2. Older
    files still open, but earlier releases cannot read the new ones. An older
    snapshot shows no locks, tags or encrypted volumes, so take a new one before
    you plan. ``--from-database`` now also reads the cells' ``tags`` and
    ``block_device_mapping`` tables.
  - |
    A snapshot names servers and their projects. Use ``--anonymize`` before you
    share one.
  - |
    An answer is no longer given as sure if a filter, weigher or prefilter from
    another package could change it. Give such a class a ``facts`` attribute.
  - |
    On a live cloud or a snapshot, hosts that report the same disk size may share
    one pool, so ``capacity`` can mark a count as not exact. Give it
    ``[libvirt] images_type``: ``rbd`` for a pool, or ``qcow2`` for local disks.
  - |
    With ``capacity --without``, every Prometheus gauge has one more label,
    ``lost``.
  - |
    A new report or profile follows the umask, and no longer has mode 0600.
  - |
    Snapshots and profiles must be UTF-8, as rp-weigher writes them. Convert a
    copy that was saved as UTF-16.
  - |
    Where something that ``explain`` cannot see could change its choice, the
    first host's ``Result`` is ``cannot tell`` instead of ``chosen``. A script
    that wants the best host either way should look for ``Rank`` 1.
  - |
    Set flavors with ``openstack --os-compute-api-version 2.86``. Without it Nova
    stores a mistyped ``rp_weigher:`` key unchecked; ``rp-weigher check`` finds
    any that a cloud already has.
  - |
    A described host gives no server more than its total of a class, whatever its
    ratio. Enlarge a host whose described servers no longer fit.
  - |
    ``capacity --mix`` may count more sets, since it also boots the largest
    servers first. It is ``Exact`` only if no order could fit more.
  - |
    The PCIe group driver now counts every ``deny_addresses`` line, not only the
    last, so a group with a device that an earlier line names is withdrawn. It
    does not start if that option is outside a kind's section.
  - |
    A trace is refused if a column could mean two things. For times such as
    ``20250131``, ``45660.58`` or ``1738332000000``, give ``--time-format``. For
    numbers such as ``3.600`` between semicolons, save the file with commas
    between its columns.
  - |
    With the default table, ``explain`` and ``simulate`` print their verdict on
    standard output. A script that reads the rows should use another ``-f``.
  - |
    ``capacity --forecast`` gives no date for growth that fails a backward test,
    for a history with no deletions, or further ahead than the history is long.
    For a later date, take a snapshot with a longer ``--history``.
