---
features:
  - |
    ``resource_provider_strategy = defragment`` places each server where it
    strands the least capacity for the mix of requests that the scheduler has
    been getting. ``resource_provider_profile`` gives it a mix to start from,
    and ``rp-weigher explain --mix`` reproduces its decisions.
