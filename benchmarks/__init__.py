"""Measurements of distcrawl, each run as `python -m benchmarks.<name>` on loopback."""
