cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

ctypedef struct Attribute:
    const char* name
    const char* value  # NULL if it has none.
    uint32_t name_length
    uint32_t value_length

# Entries are in document order, so a node's descendants are those before its `end`.
ctypedef struct Entry:
    void* source  # The parser's node.
    uint64_t names  # A bit for each attribute's name.
    int32_t parent  # This and the next are places in the index, or -1.
    int32_t prev
    int32_t end
    int32_t first_attribute
    int32_t attribute_count
    uint8_t tag_id  # 0 if it is no standard one.
    uint8_t is_element


@cython.final
cdef class Attributes:
    cdef Tree tree
    cdef Entry* entry
    cpdef str get(self, str name)
    cpdef str sget(self, str name, str default=*)


@cython.final
cdef class Node:
    cdef Tree tree
    cdef Entry* entry
    cdef readonly str tag
    cdef readonly size_t mem_id
    cpdef list css(self, str selector)
    cpdef Node css_first(self, str selector)
    cpdef str text_lexbor(self)


@cython.final
cdef class Tree:
    cdef readonly object parser
    cdef Entry* entries
    cdef Attribute* attributes
    cdef int32_t size, room, attribute_count, attribute_room
    cdef int add(self, void* source, int32_t parent, int32_t prev) except -1
    cdef Node node_at(self, int32_t place)
    cpdef list css(self, str selector)
    cpdef Node css_first(self, str selector)
    cpdef list tags(self, str name)
