---
features:
  - |
    ``rp-weigher plan maintain`` splits hosts into the waves in which they are
    emptied and serviced. ``plan evacuate`` places the servers of dead hosts,
    and ``plan balance`` evens out the use of CPUs and memory.
  - |
    ``rp-weigher apply`` carries out a plan that was written with ``--save``.
    It moves servers in parallel, runs your command on each empty host, plans
    again when the cloud changes, and can be run again after any interruption.
  - |
    ``plan consolidate`` exchanges servers where some hosts are out of CPUs and
    others out of memory, so it may empty more hosts with many more moves.
    ``plan relieve`` mends a server group whose hard policy is broken.
