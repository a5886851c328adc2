"""Near-duplicate pages: text-structure trees, three ways to compare them, and their index."""

ALGORITHMS = ("bloom", "keywords", "minhash")  # Each is a module here, with a class of its name.
DEFAULT_ALGORITHM = "bloom"
