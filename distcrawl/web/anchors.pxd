cimport cython

from distcrawl.web.nodes cimport Attributes, Node, Tree


@cython.locals(element=Node, attributes=Attributes, href=str)
cpdef tuple hrefs_in(Tree tree, Node refresh, str target)

@cython.locals(link=Node, text=str, room=Py_ssize_t)
cpdef list texts_of(list links)

@cython.locals(node=Node, attributes=Attributes)
cdef str _label_in(Node link)

@cython.locals(link=Node, rel=str, href=str)
cpdef list acting_hrefs(Tree tree, list links, list related)
