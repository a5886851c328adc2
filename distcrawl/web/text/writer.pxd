from distcrawl.web.nodes cimport Node


cdef class BlockWriter:
    cdef readonly list blocks, sources
    cdef list _parts, _marks, _carried
    cdef str _tag
    cdef Py_ssize_t _linked
    cdef bint _markdown, _in_link, _in_code, _in_pre
    cdef object _container

    cdef _end_block(self)
    cdef _add_line(self, str text)
    cdef _end_line(self)
    cdef _open(self, mark)
    cdef _close(self)
    cdef tuple _around(self, Py_ssize_t start)
    cdef _set_apart(self, Py_ssize_t start, str tag, bint are_apart)
    cdef _enclose(self, Py_ssize_t start, Node node, int flags, bint is_link)
    cdef _formula(self, text)
