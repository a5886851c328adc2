"""A set of millions of texts, at eight bytes each."""

from xxhash import xxh3_64_digest

_SHARDS = 1 << 14


class CompactSet:
    """Keeps 64-bit digests in short strings. No step costs much more as the set grows."""

    def __init__(self, shards: list[bytes] | None = None) -> None:
        self.shards = shards or [b""] * _SHARDS

    def add(self, text: str) -> bool:
        """True if it is new."""
        digest = xxh3_64_digest(text.encode())
        index = digest[0] << 6 | digest[1] >> 2
        if is_new := digest not in self.shards[index]:
            self.shards[index] += digest
        return is_new

    def __contains__(self, text: str) -> bool:
        digest = xxh3_64_digest(text.encode())
        return digest in self.shards[digest[0] << 6 | digest[1] >> 2]
