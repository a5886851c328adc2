cimport cython

from distcrawl.web.nodes cimport Attributes, Node


@cython.final
cdef class Declared:
    cdef readonly dict meta
    cdef readonly list refreshes, things
    cdef dict _by_id
    cdef list _own

    @cython.locals(attributes=Attributes, name=str, other=str, key=str)
    cdef _read_meta(self, Node element)
