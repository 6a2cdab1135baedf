``tools/tox -e cloud`` starts a cloud as separate processes on loopback, and
tests the plugin through the public APIs. It needs Linux and the packages in
``bindep.txt``, but not root. It uses its own ports, data and configuration,
so a RabbitMQ or MariaDB that the system runs is left alone.

The cloud is RabbitMQ, MariaDB, Keystone, Placement, nova-api, nova-conductor,
nova-scheduler with two workers, and three nova-computes on Nova's fake driver.
Glance and Neutron are stand-ins. GPUs and NICs are child providers made
through Placement's API, and the pressure agents read files that the tests
write. No guest runs, and the hosts report no NUMA topology or PCI pools.

.. list-table::
   :header-rows: 1

   * - ``rp_weigher/tests/cloud``
     - Shows
   * - ``test_servers.py``
     - nova-api stores our extra specs and refuses a bad one. Preferred traits
       and pressure steer servers. A hard rule holds through a multi-create,
       cold and live migration, and a resize.
   * - ``test_commands.py``
     - ``explain``, ``snapshot`` and ``check`` sign in with ``clouds.yaml``.
       ``explain`` names the host, devices and weight that the next boot gets.
   * - ``test_load.py``
     - 100 boots, 20 at a time, while three agents raise and clear pressure:
       none fails, breaks a hard rule or leaks an allocation. It runs with the
       scheduler in threading mode and in eventlet mode.
   * - ``test_operations.py``
     - In both modes, every worker takes a new multiplier on SIGHUP and keeps
       it after a bad one, and so does the replacement of a killed worker.
       A bad option stops the scheduler at its start. The scheduler and the
       agent outlast a Placement restart. With the plugin taken out, flavors
       with soft specs still boot, and hard rules are ignored.

Every process is stopped when the run ends, even if pytest is killed. A failure
prints each service's last errors, and the path of its log.
