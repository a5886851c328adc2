cimport cython

from distcrawl.web.nodes cimport Attributes

cdef frozenset _NAMED_BY_ID


@cython.locals(flags=int, classes=str, name=str, style=str)
cpdef int flags_of(str tag, Attributes attributes) except -1
