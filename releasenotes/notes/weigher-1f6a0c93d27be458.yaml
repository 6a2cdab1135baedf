---
features:
  - |
    Add ``rp_weigher.all_weighers`` to ``[filter_scheduler] weight_classes`` to
    rank hosts, and the devices on them, on the capacity of any resource class,
    preferred and avoided traits, pressure and NUMA locality.
  - |
    Flavors can tie request groups together with ``rp_weigher:require``,
    ``rp_weigher:prefer`` and ``rp_weigher:group_policy``.
upgrade:
  - |
    Once the package is installed beside nova-api, ``resources1.1:...``,
    ``trait1.1:...`` and ``accel:device_profile.0`` are refused. Nova ignores
    such keys, and boots the server without the devices.
