"""A sample web on loopback, for newcomers, tests and benchmarks."""
