---
features:
  - |
    ``rp-weigher explain`` says which host and devices a server would get, and
    why, by running Nova's scheduler on a copy of the cloud. It also shows past
    decisions, which the scheduler logs when ``[filter_scheduler]
    resource_provider_decision_records`` is true, and answers Placement queries
    that have affinity rules and dotted groups.
  - |
    ``rp-weigher snapshot`` saves a cloud in one file, with or without its
    names.
  - |
    ``rp-weigher check`` finds mistakes in ``nova.conf``, flavors and
    aggregates.
