cimport cython

from distcrawl.web.blocks cimport Region
from distcrawl.web.nodes cimport Attributes, Node
from distcrawl.web.text.writer cimport BlockWriter

cdef int INLINE_TAG, BLOCK_TAG, STRUCTURE, SPECIAL, UNSEEN
cdef int BLOCK, CONTROLS, GUTTER, HIDDEN, OBSCURED, OPENER, PICTURE, ROLES, ROW, TABULAR
cdef int _DEEPEST, _DEEPEST_SKIPPED, _NO_TEXT, _UNUSUAL_BLOCK, _UNUSUAL_INLINE
cdef frozenset HEADINGS, _CODE, _ITEMS, _LEAVES
cdef dict BY_TAG


@cython.final
cdef class Walk(BlockWriter):
    cdef readonly list regions
    cdef readonly bint has_skipped
    cdef object _view, _excluded, _panels
    cdef dict _kinds
    cdef list _rows
    cdef int _skipped, _holds

    @cython.locals(
        text=str, tag=str, classes=str, adjoining=str, kind=int, flags=int, start=Py_ssize_t,
        child=Node, attributes=Attributes,
    )
    cdef _children(self, Node node, int depth, bint are_apart=*)
    @cython.locals(text=str, second=Node, start=Py_ssize_t, end=Py_ssize_t)
    cdef _block(self, Node node, str tag, str classes, int flags, int depth, Node child=*)
    @cython.locals(href=str)
    cdef _inline(self, Node child, str tag, Attributes attributes, int flags, int depth)
    cdef _unusual_inline(self, Node node, str tag, Attributes attributes, int flags, int depth)
    cdef _inline_as_block(self, Node child, str tag, Attributes attributes, int flags, int depth)
    cdef _special_inline(self, Node node, str tag, int depth)
    cdef _hidden_formula(self, Node node)
    @cython.locals(label=Walk)
    cdef _button(self, Node node, int depth)
    cdef bint _is_opened(self, Node node, Attributes attributes, int flags) except -1
    cdef _unusual_block(self, Node node, str tag, Attributes attributes, int flags, int depth)
    cdef bint _can_skip(self, Node node, str tag, int flags) except -1
    cdef _table(self, Node node, str classes, int flags, int depth)
    cdef _flatten(self, Node node)
