---
features:
  - |
    A rule or a filter can declare what it reads in a ``facts`` attribute, which
    lets the tools give identical hosts one answer.
  - |
    The scheduler and ``check`` warn if the installed Nova chooses NUMA nodes or
    PCI devices differently from rp-weigher's prediction.
upgrade:
  - |
    rp-weigher runs its own scheduling loop in place of Nova's ``_schedule``. If
    your Nova has a patch to that loop, other than to its logging, Nova's loop
    runs with the weigher alone. Run ``rp-weigher check`` to find out.
  - |
    Modules that are not on the public interface page have moved.
fixes:
  - |
    A log line added to Nova's loop no longer makes boots fail.
  - |
    A scheduler worker that is spawned, not forked, has the plugin.
  - |
    With compute nodes older than Nova 34, the simulator weighs the servers of a
    NUMA multi-create as the scheduler does.
