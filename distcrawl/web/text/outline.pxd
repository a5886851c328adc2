cimport cython

from distcrawl.web.blocks cimport Region

cdef Py_ssize_t _SENTENCE
cdef frozenset HEADINGS, _TITLES


@cython.locals(text=str, linked=Py_ssize_t, length=Py_ssize_t)
cpdef list prose_lengths(list blocks)


@cython.final
cdef class Outline:
    cdef readonly list blocks, kept, prose, prose_before
    cdef readonly Region root
    cdef readonly Py_ssize_t headline
    cdef list _lengths, _length_before, _linked, _linked_before
    cdef bint _has_dropped

    cpdef Py_ssize_t prose_in(self, Region region) except -1
    cpdef Py_ssize_t length_of(self, Region region) except -1
    cpdef Py_ssize_t linked_in(self, Region region) except -1
    cpdef bint has_headline(self, Region region) except -1
    cpdef drop(self, Region region)
