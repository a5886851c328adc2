"""Near-duplicate pages: text-structure trees, their signatures, and the rules for a match."""

ALGORITHMS = ("bloom", "keywords", "minhash")  # See signatures.load_algorithm.
DEFAULT_ALGORITHM = "bloom"
