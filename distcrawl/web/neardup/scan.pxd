cimport cython

cdef Py_ssize_t SHORTEST_PARAGRAPH, _END
cdef double MOST_LINKED
cdef object _TEMPLATE

@cython.locals(prose=dict, text=str, linked=Py_ssize_t)
cpdef dict prose_of(list blocks, dict left_out)

@cython.locals(paragraphs=dict, headings=list, index=Py_ssize_t)
cpdef tuple sort_blocks(list blocks, list bare, dict prose)

@cython.locals(clauses=set, size=Py_ssize_t, piece=bytes)
cpdef tuple clauses_among(list pieces, Py_ssize_t shortest)

@cython.locals(template=set, key=object)
cpdef set find_template(dict young, dict old, Py_hash_t site, texts)

@cython.locals(key=object)
cpdef learn_template(dict young, dict old, Py_hash_t site, page, texts)

@cython.locals(
    lines=bytearray, words=bytes, some=list, index=Py_ssize_t, at=Py_ssize_t, size=Py_ssize_t,
    whole=size_t, number=size_t,
)
cpdef bytes outline_lines(list wordings, list figures)

cdef _put(bytearray lines, Py_ssize_t at, size_t number)
