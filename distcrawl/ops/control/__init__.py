"""Watching and steering a crawl from outside it. No node depends on any of this."""
