cimport cython

from distcrawl.web.blocks cimport Region
from distcrawl.web.text.outline cimport Outline

cdef int BODY, CONTROLS, DETAIL, PICTURE
cdef frozenset HEADINGS, _BOXES, _PARTS_OF_TEXT


@cython.locals(child=Region)
cdef _find_runs(Outline page, tuple path, list runs, bint of_posts)

cdef bint _are_alike(Region one, Region other) except -1

@cython.locals(other=Region)
cdef bint _goes_on_outside(Outline page, Region inner, Region outer) except -1

@cython.locals(region=Region)
cdef _drop_details(Outline page, Region parent, Region body, bint is_story)

cdef bint _is_insert(Outline page, Region region, Region body) except -1

@cython.locals(region=Region)
cdef _drop_copies(Outline page, Region parent, dict seen)
