"""The agent that turns a host's load and pressure into traits."""
