"""The agent that turns a host's load into CUSTOM_PRESSURE_* traits."""
