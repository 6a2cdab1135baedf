"""Where a server group's members are, while requests overlap."""
