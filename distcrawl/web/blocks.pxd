cimport cython

cdef str _HINTS


@cython.final
cdef class Region:
    cdef readonly Py_ssize_t start, end
    cdef readonly str tag, classes
    cdef readonly int role
    cdef readonly list children


cpdef str one_line(str text)
