"""The web console: a live page, its JSON API and metrics, and what nodes record for them."""
