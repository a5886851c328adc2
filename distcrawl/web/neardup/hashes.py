"""Sets of 64-bit hashes, as arrays, and the bits of their Bloom filters. This module is compiled.

Invariant: results are the same in C and in Python, so arithmetic that may overflow is masked.
"""

from array import array
from collections.abc import Collection
from typing import TypeAlias

from xxhash import xxh3_64_intdigest

Hashes: TypeAlias = "array[int]"

_IS_COMPILED = not __file__.endswith(".py")
_ZERO = array("Q", [0])
_MASK = 0xFFFF_FFFF_FFFF_FFFF
_HALF = 0xFFFF_FFFF
# The constants of XXH3: two primes, and the first words of its default secret.
_PRIME, _MIXER = 0x9E3779B185EBCA87, 0x165667919E3779F9
_KEY0, _KEY1, _KEY2 = 0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE
_KEY3, _KEY4, _KEY5 = 0x1F67B3B7A4A44072, 0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82
_KEY6 = 0x8E2443F7744608B8


def hashed(texts: Collection[bytes], head: int = 0, tail: int = 0) -> Hashes:
    """The XXH3 of each text, or of its first `head` and its last `tail` bytes. Each comes once."""
    parts = 2 if head and tail else 1
    most, slots = parts * len(texts), 8
    while slots < 2 * most:
        slots *= 2
    found = _ZERO * most
    del found[_add_hashes(found, _ZERO * slots, texts, parts, head, tail) :]
    return found


def _add_hashes(
    found: Hashes, table: Hashes, texts: Collection[bytes], parts: int, head: int, tail: int
) -> int:
    """Gives their count. `table` is an open-addressed set of positions in `found`, from 1."""
    mask, count = len(table) - 1, 0
    for text in texts:
        size = len(text)
        for part in range(parts):
            if tail and part == parts - 1:
                number = _hash(text, size - min(size, tail), size)
            else:
                number = _hash(text, 0, min(size, head) if head else size)
            slot = number & mask
            while table[slot] and found[table[slot] - 1] != number:
                slot = (slot + (number >> 32 | 1)) & mask
            if not table[slot]:
                found[count] = number
                count += 1
                table[slot] = count
    return count


def smallest(hashes: Hashes, count: int) -> Hashes:
    """In ascending order."""
    least = hashes[:count]
    _insert_all(least, hashes)
    return least


def _insert_all(least: Hashes, hashes: Hashes) -> None:
    last = len(least) - 1
    for index in range(len(hashes) if least else 0):
        number = hashes[index]
        if index <= last or number < least[last]:
            place = min(index, last)
            while place and least[place - 1] > number:
                least[place] = least[place - 1]
                place -= 1
            least[place] = number


def filter_of(hashes: Hashes, limit: int, fewest_bytes: int) -> tuple[int, bytes]:
    """How many hashes have top 16 bits of at most `limit`, and a filter with a byte for each.

    A hash sets two bits, by its low half, since the high half decides whether it is taken.
    """
    members = 0
    for index in range(len(hashes)):
        members += hashes[index] >> 48 <= limit
    bits = bytearray(max(members, fewest_bytes))
    size = 8 * len(bits)
    for index in range(len(hashes)):
        number = hashes[index]
        if number >> 48 <= limit:
            first, second = (number & 0xFFFF) % size, (number >> 16 & 0xFFFF) % size
            bits[first >> 3] |= 128 >> (first & 7)
            bits[second >> 3] |= 128 >> (second & 7)
    return members, bytes(bits)


def look_up(hashes: Hashes, limit: int, bits: bytes, most: int) -> tuple[int, int]:
    """How many such hashes there are, up to `most`, and how many of those the filter has."""
    size, tried, hits = 8 * len(bits), 0, 0
    for index in range(len(hashes)):
        number = hashes[index]
        if number >> 48 <= limit and tried < most:
            first, second = (number & 0xFFFF) % size, (number >> 16 & 0xFFFF) % size
            tried += 1
            hits += (bits[first >> 3] << (first & 7) & bits[second >> 3] << (second & 7)) >> 7 & 1
    return tried, hits


def _hash(text: bytes, start: int, end: int) -> int:
    """Compiled, a call to the library takes ten times as long as the hash of a few bytes."""
    if _IS_COMPILED and 8 < end - start <= 32:
        return _short_hash(text, start, end)
    return xxh3_64_intdigest(text[start:end])


def _short_hash(text: bytes, start: int, end: int) -> int:
    """XXH3 for 9 to 32 bytes, which must lie within the text."""
    size, first, last = end - start, _word(text, start), _word(text, end - 8)
    if size <= 16:
        low, high = first ^ _KEY3 ^ _KEY4, last ^ _KEY5 ^ _KEY6
        mixed = size + _swapped(low) + high + _folded(low, high)
    else:
        mixed = size * _PRIME + _folded(first ^ _KEY0, _word(text, start + 8) ^ _KEY1)
        mixed += _folded(_word(text, end - 16) ^ _KEY2, last ^ _KEY3)
    mixed &= _MASK
    mixed = (mixed ^ mixed >> 37) * _MIXER & _MASK
    return mixed ^ mixed >> 32


def _word(text: bytes, start: int) -> int:
    """Eight bytes, the lowest first."""
    word = 0
    for place in range(8):
        word = word << 8 | text[start + 7 - place]
    return word


def _swapped(word: int) -> int:
    swapped = 0
    for place in range(8):
        swapped = swapped << 8 | word >> 8 * place & 0xFF
    return swapped


def _folded(one: int, other: int) -> int:
    """The two halves of their 128-bit product, combined by exclusive or."""
    middle = (one >> 32) * (other & _HALF) + ((one & _HALF) * (other & _HALF) >> 32)
    carry = (one & _HALF) * (other >> 32) + (middle & _HALF)
    return ((one >> 32) * (other >> 32) + (middle >> 32) + (carry >> 32)) ^ (one * other & _MASK)
