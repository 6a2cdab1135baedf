---
features:
  - |
    ``rp-weigher capacity`` counts how many more servers of each flavor would
    boot, for the cloud and by zone, aggregate or rack, and says what limits
    it. ``--without`` says whether a host or a rack can be lost.
  - |
    ``rp-weigher plan`` works out migrations that Nova will accept: ``empty``
    a host, make ``room-for`` a flavor, ``consolidate``, or ``relieve`` hosts
    under pressure.
