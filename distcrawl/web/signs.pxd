cimport cython

from distcrawl.web.nodes cimport Attributes, Node

cdef Py_ssize_t _MOST_NODES, _MOST_TEXT
cdef frozenset _FRAME, _MEDIA, _NOT_SHOWN, _PLAIN


@cython.locals(node=Node, text=str, tag=str, attributes=Attributes, length=Py_ssize_t)
cdef _read_body(Node body, dict signs)

cdef _read_element(Node node, str tag, Attributes attributes, dict signs)
