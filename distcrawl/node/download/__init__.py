"""From a request that has its slot to its response."""
