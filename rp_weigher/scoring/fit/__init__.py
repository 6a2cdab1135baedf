"""How many servers fit on a host, and on which of its NUMA nodes."""
