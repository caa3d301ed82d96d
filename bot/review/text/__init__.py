"""How findings read, in each place where they are shown."""
