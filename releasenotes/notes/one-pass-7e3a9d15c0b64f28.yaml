---
features:
  - |
    A rule can say how much of a candidate it reads, see every host before it
    scores, and name the hosts that a claim has made stale.
fixes:
  - |
    ``simulate`` leaves out and names a rule that its cloud file cannot judge,
    as ``explain`` does, and names a rule that raises.
  - |
    A rule with ``symmetric = False`` stops the collapsing of candidates only
    for the requests that it applies to.
  - |
    A fault in logging or recording a decision cannot fail the boot. The
    servers of a request that is refused are no longer logged as placed.
  - |
    ``explain --availability-zone`` accepts Nova's default zone.
