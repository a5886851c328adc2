cimport cython

from distcrawl.web.blocks cimport Region
from distcrawl.web.text.outline cimport Outline

cdef int ARTICLE, BOILERPLATE, COMMENTS, CONTROLS, FRAME, HEADER, MENU, NOTICE, OVERLAY, WIDGET
cdef int _SUSPECT


@cython.locals(child=Region)
cpdef list comments_in(Outline page, Region region)

@cython.locals(region=Region)
cpdef drop_boilerplate(Outline page, Region parent, bint in_article)

cdef bint _is_boilerplate(Outline page, Region region, bint in_article) except -1
cdef bint _asks_consent(Outline page, Region region, bint in_article) except -1
cdef bint _leads_elsewhere(Outline page, Region region) except -1
