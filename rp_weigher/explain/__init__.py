"""Says why the scheduler picks, or picked, a host."""
