"""Starting nodes and keeping them running: `up`, `node` and `fleet`."""
