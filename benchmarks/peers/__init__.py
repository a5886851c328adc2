"""Other crawlers, each run in a process of its own and given the same task."""
