"""A simulated Gnutella network on loopback, for the demo, the tests and the benchmark."""
