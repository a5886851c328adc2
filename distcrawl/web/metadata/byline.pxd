cimport cython

from distcrawl.web.nodes cimport Attributes, Node

cdef Py_ssize_t _NODES_AFTER, _NODES_BEFORE, _PROSE
cdef frozenset _BOUNDS, _HEADINGS, _INLINE, _SKIPPED


@cython.final
cdef class _Reader:
    cdef list _elements, _lines, _lead, _parts
    cdef dict _around
    cdef bint _forwards
    cdef Py_ssize_t _prose

    @cython.locals(following=Node, parent=Node, text=str, marks=str, descends=bint)
    cpdef read(self, Node node)
    cdef _pass_tag(self, str tag)
    @cython.locals(line=str)
    cdef _end_line(self)


@cython.locals(attributes=Attributes)
cdef str _marks_of(Node element)
