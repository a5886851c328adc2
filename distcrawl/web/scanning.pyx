"""The compiled form of scanning.py, which says what each function does."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_KIND,
    PyUnicode_READ,
    PyUnicode_WRITE,
)
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcmp, memset

import os


cdef inline void* room_for(str text) except NULL:
    cdef void* room = PyMem_Malloc(len(text) * PyUnicode_KIND(text) + 1)
    if room == NULL:
        raise MemoryError
    return room


cdef inline str made_from(void* room, str like, Py_ssize_t length):
    try:
        return PyUnicode_FromKindAndData(PyUnicode_KIND(like), room, length)
    finally:
        PyMem_Free(room)


def collapsed(str text not None):
    cdef Py_ssize_t at, start = 0, end = len(text), length = 0
    cdef int kind = PyUnicode_KIND(text)
    cdef void* data = PyUnicode_DATA(text)
    cdef Py_UCS4 letter
    cdef bint is_after_space = False
    while start < end and PyUnicode_READ(kind, data, start).isspace():
        start += 1
    while start < end and PyUnicode_READ(kind, data, end - 1).isspace():
        end -= 1
    for at in range(start, end):
        letter = PyUnicode_READ(kind, data, at)
        if is_after_space if letter == " " else (not 32 < <int> letter < 128 and letter.isspace()):
            break
        is_after_space = letter == " "
    else:
        return text[start:end]
    cdef void* room = room_for(text)
    is_after_space = False
    for at in range(start, end):
        letter = PyUnicode_READ(kind, data, at)
        PyUnicode_WRITE(kind, room, length, " " if letter.isspace() else letter)
        length += not (is_after_space and letter.isspace())
        is_after_space = letter.isspace()
    return made_from(room, text, length)


def alphanumerics(str text not None):
    cdef Py_ssize_t length = 0
    cdef Py_UCS4 letter
    cdef void* room = room_for(text)
    for letter in text:
        if "a" <= letter <= "z" or (letter != " " and letter.isalnum()):
            PyUnicode_WRITE(PyUnicode_KIND(text), room, length, letter)
            length += 1
    return made_from(room, text, length)


ctypedef struct Word:
    const char* start
    size_t length


cdef unsigned char ends_name[256]
ends_name[:] = [code in b" \t\n\f\r/=>" for code in range(256)]
# Not known to a page, which could otherwise make all of its words collide.
cdef uint64_t factor = int.from_bytes(os.urandom(8)) | 1


def has_more_distinct_words(bytes html not None, size_t most):
    cdef const char* at = html
    cdef const char* end = at + len(html)
    cdef const char* start
    cdef uint64_t code
    cdef int bits = (2 * most + 2).bit_length()
    cdef size_t place, length, count = 0, last_place = (<size_t> 1 << bits) - 1
    cdef Word* words = <Word*> PyMem_Calloc(last_place + 1, sizeof(Word))
    if words == NULL:
        raise MemoryError
    while at < end and count <= most:
        start, code = at, 0
        while at < end and not ends_name[<unsigned char> at[0]]:
            code = ((code >> 32) ^ code ^ <unsigned char> at[0] ^ 256) * factor
            at += 1
        length, place = at - start, code >> (64 - bits)
        at += 1
        if length == 0:
            continue
        while words[place].length != length or memcmp(words[place].start, start, length):
            if words[place].length == 0:
                words[place] = Word(start, length)
                count += 1
                break
            place = (place + 1) & last_place
    PyMem_Free(words)
    return count > most


cdef inline unsigned char lower(unsigned char letter) noexcept:
    return letter + 32 if b"A" <= letter <= b"Z" else letter


cdef inline bint begins_with(const char* at, const char* end, bytes word) noexcept:
    cdef const char* wanted = PyBytes_AS_STRING(word)
    if end - at < PyBytes_GET_SIZE(word):
        return False
    for n in range(PyBytes_GET_SIZE(word)):
        if lower(at[n]) != wanted[n] and not (wanted[n] == b" " and at[n] in b"\t\n\v\f\r/"):
            return False
    return True


def count_tags(bytes html not None):
    cdef const char* start = html
    cdef Py_ssize_t at, n, whole = len(html) // 128 * 128, count = 0
    cdef unsigned char some
    for at in range(0, whole, 128):  # A compiler turns a loop of fixed length into vector code.
        some = 0
        for n in range(128):
            some += start[at + n] == b"<"
        count += some
    return count + html.count(b"<", whole)


def tag_starts(bytes html not None, tuple words not None, Py_ssize_t most):
    cdef const char* start = html
    cdef const char* end = start + len(html)
    cdef const char* at = start
    cdef bytes word
    cdef list found = []
    # By a word's first letter, a bit for each second letter. These rule out nearly all tags.
    cdef unsigned int seconds[256]
    memset(seconds, 0, sizeof(seconds))
    for word in words:
        seconds[<unsigned char> word[0]] |= bit_of(word[1])
    while len(found) < most and (at := <const char*> memchr(at, b"<", end - at)) != NULL:
        at += 1
        if end - at > 1 and seconds[lower(at[0])] & bit_of(at[1]):
            for word in words:
                if begins_with(at, end, word):
                    found.append(at - 1 - start)
                    break
    return found


cdef inline unsigned int bit_of(unsigned char letter) noexcept:
    return 1u << (letter & 31 if letter > b"/" else 0)
