"""Finds groups of PCIe devices in sysfs. Imports neither Nova nor Cyborg."""
