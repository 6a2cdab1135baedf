"""The real Placement in this process, and a faster one in memory."""
