"""From a request whose turn has come to its response."""
