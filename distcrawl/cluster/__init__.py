"""Which node crawls which hosts, and what the nodes tell each other."""
