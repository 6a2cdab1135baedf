"""The Cyborg driver that offers groups of PCIe devices."""
