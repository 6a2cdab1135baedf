"""The scoring core: plain data in, scores out. No Nova, no I/O."""
