"""The audit of a site: what its journals say is broken, and what was not checked."""
