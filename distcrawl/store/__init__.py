"""Where a crawl's shared state lives: one interface, on SQLite or on Redis."""
