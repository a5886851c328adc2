"""Which request may be fetched next, and what became of it."""
