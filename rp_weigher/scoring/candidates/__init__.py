"""Which of a host's allocation candidates can still be claimed."""
