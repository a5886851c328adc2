cimport cython

ctypedef unsigned long long u64

cdef bint _IS_COMPILED
cdef object _ZERO
cdef u64 _MASK, _HALF, _PRIME, _MIXER, _KEY0, _KEY1, _KEY2, _KEY3, _KEY4, _KEY5, _KEY6

@cython.locals(parts=size_t, most=size_t, slots=size_t)
cpdef hashed(texts, size_t head=*, size_t tail=*)

@cython.locals(
    mask=size_t, count=size_t, part=size_t, slot=size_t, size=size_t, text=bytes, number=u64,
)
cdef Py_ssize_t _add_hashes(
    object[u64] found, object[u64] table, texts, size_t parts, size_t head, size_t tail
) except -1

@cython.locals(last=Py_ssize_t, index=Py_ssize_t, place=Py_ssize_t, number=u64)
cdef _insert_all(object[u64] least, object[u64] hashes)

@cython.locals(
    members=size_t, index=Py_ssize_t, size=size_t, first=size_t, second=size_t, number=u64,
    bits=bytearray,
)
cpdef tuple filter_of(object[u64] hashes, u64 limit, size_t fewest_bytes)

@cython.locals(
    size=size_t, tried=size_t, hits=size_t, index=Py_ssize_t, first=size_t, second=size_t,
    number=u64,
)
cpdef tuple look_up(object[u64] hashes, u64 limit, bytes bits, size_t most)

cdef u64 _hash(bytes text, size_t start, size_t end) except? 0

@cython.locals(size=u64, first=u64, last=u64, low=u64, high=u64, mixed=u64)
cdef u64 _short_hash(const unsigned char *text, size_t start, size_t end) noexcept

@cython.locals(word=u64, place=int)
cdef u64 _word(const unsigned char *text, size_t start) noexcept

@cython.locals(swapped=u64, place=int)
cdef u64 _swapped(u64 word) noexcept

@cython.locals(middle=u64, carry=u64)
cdef u64 _folded(u64 one, u64 other) noexcept
