---
features:
  - |
    With no strategy set, the mix of recent requests now decides how hosts with
    scarce devices are filled, once a worker has seen 16 requests for them.
    This leaves fewer GPUs idle. To keep the fixed rules, set
    ``resource_provider_strategy``.
  - |
    A request for several servers filters and weighs again only the hosts that
    its claims have changed. With the shortlist, a pinned guest seldom needs
    Nova's second query.
  - |
    With ``resource_provider_reuse_seconds``, a worker serves like requests from
    one answer of Placement's. The page on speed says what can then be stale.
