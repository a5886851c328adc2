"""The compiled form of nodes.py: an index with the part of selectolax's interface that is used.

One pass lays Lexbor's nodes and attributes out in two arrays. A search is then a scan of one array,
and an attribute becomes a string only when it is asked for. The page's tree must not change later.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

import os

from selectolax import lexbor

from distcrawl.web.selectors import parse_selectors

# selectolax ships no headers, so these repeat the start of Lexbor's structures in this version.
if [getattr(lexbor, f"LEXBOR_VERSION_{part}", 0) for part in ("MAJOR", "MINOR")] != [3, 1]:
    raise ImportError("it needs a selectolax that has Lexbor 3.1")

ctypedef struct Source:
    void* events
    uintptr_t tag_id, prefix, namespace
    void* document
    Source* next
    Source* prev
    Source* parent
    Source* first_child
    Source* last_child
    void* user
    int kind

ctypedef struct Text:
    const char* start
    size_t length

ctypedef struct TextSource:
    Source node
    Text text

ctypedef struct AttributeSource:
    Source node
    uintptr_t upper_name, qualified_name
    Text* value
    void* owner
    AttributeSource* next

cdef enum:
    ELEMENT = 1  # A kind.
    HTML = 2  # A namespace.
    TEXT_ID = 2
    TAG_IDS = 256  # The id of a standard tag is below this, and any other is an address.
    FIRST_ROOM = 4096


cdef void* exported(const char* name) except NULL:
    cdef void* library = dlopen(os.fsencode(lexbor.__file__), RTLD_NOW)
    cdef void* function = dlsym(library, name) if library else NULL
    if function == NULL:
        raise ImportError(f"selectolax does not export {name.decode()}")
    return function

ctypedef const char* (*NameOf)(void*, size_t*) noexcept
ctypedef AttributeSource* (*AttributesOf)(void*) noexcept
cdef NameOf element_name = <NameOf> exported("lxb_dom_element_qualified_name")
cdef NameOf attribute_name = <NameOf> exported("lxb_dom_attr_qualified_name")
cdef AttributesOf attributes_of = <AttributesOf> exported("lxb_dom_element_first_attribute_noi")

cdef list tag_names = [None, None, "-text", "-document", "-comment", "-doctype"] + [None] * TAG_IDS
cdef dict queries = {}


cdef inline str decoded(const char* start, size_t length):
    return PyUnicode_DecodeUTF8(start, length, "replace")


cdef inline uint64_t bit_of(const char* name, size_t length) noexcept:
    """Another name may have the same."""
    if length == 0:
        return 1
    cdef size_t code = <uint8_t> name[0] * 5 + <uint8_t> name[length - 1] + length * 11
    return (<uint64_t> 1) << (code & 63)


cdef inline Attribute* find(Tree tree, Entry* entry, const char* name, size_t length) noexcept:
    cdef Attribute* attribute = tree.attributes + entry.first_attribute
    if entry.names & bit_of(name, length):
        for _ in range(entry.attribute_count):
            if attribute.name_length == length and memcmp(attribute.name, name, length) == 0:
                return attribute
            attribute += 1
    return NULL


cdef inline Attribute* named(Attributes attributes, str name) except? NULL:
    cdef Py_ssize_t length
    cdef const char* start = PyUnicode_AsUTF8AndSize(name, &length)
    return find(attributes.tree, attributes.entry, start, length)


cdef inline str value_of(Attribute* attribute):
    return decoded(attribute.value, attribute.value_length) if attribute.value else None


cdef inline Text* text_of(Entry* entry) noexcept:
    return &(<TextSource*> entry.source).text


cdef inline bint is_space(char letter) noexcept:
    return letter in b" \t\n\f\r"


cdef str tag_of(Entry* entry):
    cdef size_t length = 0
    cdef str tag = <str> tag_names[entry.tag_id]
    # SVG has names in mixed case, with the id of the name in lower case.
    if not entry.is_element or (tag is not None and (<Source*> entry.source).namespace == HTML):
        return tag
    cdef const char* name = element_name(entry.source, &length)
    tag = decoded(name, length)
    if entry.tag_id and (<Source*> entry.source).namespace == HTML:
        tag = tag_names[entry.tag_id] = intern(tag)
    return tag


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Attributes:
    """Both `attributes` and `attrs` of a node."""

    cpdef str get(self, str name):
        cdef Attribute* attribute = named(self, name)
        return value_of(attribute) if attribute else None

    cpdef str sget(self, str name, str default=""):
        cdef Attribute* attribute = named(self, name)
        return (value_of(attribute) or "") if attribute else default

    def __getitem__(self, str name):
        cdef Attribute* attribute = named(self, name)
        if not attribute:
            raise KeyError(name)
        return value_of(attribute)

    def __contains__(self, str name):
        return named(self, name) != NULL

    def __len__(self):
        return self.entry.attribute_count

    def __iter__(self):
        cdef Attribute* first = self.tree.attributes + self.entry.first_attribute
        cdef int32_t n, count = self.entry.attribute_count
        return iter([decoded(first[n].name, first[n].name_length) for n in range(count)])


cdef inline int32_t place_of(Node node) noexcept:
    return node.entry - node.tree.entries


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Node:
    @property
    def parent(self):
        return self.tree.node_at(self.entry.parent)

    @property
    def prev(self):
        return self.tree.node_at(self.entry.prev)

    @property
    def next(self):
        return self.tree.node_at(self.entry.end) if (<Source*> self.entry.source).next else None

    @property
    def first_child(self):
        cdef int32_t child = place_of(self) + 1
        return self.tree.node_at(child) if child < self.entry.end else None

    @property
    def last_child(self):
        cdef int32_t own = place_of(self), place = self.entry.end - 1
        while place > own and self.tree.entries[place].parent != own:
            place = self.tree.entries[place].parent
        return self.tree.node_at(place) if place > own else None

    @property
    def is_element_node(self):
        return self.entry.is_element != 0

    @property
    def is_empty_text_node(self):
        cdef size_t at
        if self.entry.tag_id != TEXT_ID:
            return False
        for at in range(text_of(self.entry).length):
            if not is_space(text_of(self.entry).start[at]):
                return False
        return True

    @property
    def text_content(self):
        if self.entry.tag_id != TEXT_ID or text_of(self.entry).start == NULL:
            return None
        return decoded(text_of(self.entry).start, text_of(self.entry).length)

    @property
    def attributes(self):
        return attributes_for(self)

    @property
    def attrs(self):
        return attributes_for(self)

    cpdef list css(self, str selector):
        return query_for(selector).search(self.tree, place_of(self), False)

    cpdef Node css_first(self, str selector):
        cdef list found = query_for(selector).search(self.tree, place_of(self), True)
        return found[0] if found else None

    def traverse(self, bint include_text=False):
        cdef int32_t place
        for place in range(place_of(self), self.entry.end):
            if include_text or self.tree.entries[place].tag_id != TEXT_ID:
                yield self.tree.node_at(place)

    def iter(self):
        child = self.first_child
        while child is not None:
            if (<Node> child).entry.tag_id != TEXT_ID:
                yield child
            child = child.next

    def text(self, *, str separator="", bint strip=False):
        cdef Entry* entry
        if not (separator or strip):
            return self.text_lexbor()
        cdef list texts = []
        for entry in self.entry[: self.entry.end - place_of(self)]:
            if entry.tag_id == TEXT_ID and text_of(entry).start:
                texts.append(decoded(text_of(entry).start, text_of(entry).length))
        return separator.join([text.strip() for text in texts] if strip else texts)

    cpdef str text_lexbor(self):
        cdef Entry* entry
        cdef Text* last = NULL
        cdef size_t length = 0, count = self.entry.end - place_of(self)
        for entry in self.entry[:count]:
            if entry.tag_id == TEXT_ID and text_of(entry).length:
                last = text_of(entry)
                length += last.length
        if last == NULL or last.length == length:
            return decoded(last.start, length) if last else ""
        cdef char* joined = <char*> PyMem_Malloc(length)
        if joined == NULL:
            raise MemoryError
        length = 0
        for entry in self.entry[:count]:
            if entry.tag_id == TEXT_ID and text_of(entry).length:
                memcpy(joined + length, text_of(entry).start, text_of(entry).length)
                length += text_of(entry).length
        try:
            return decoded(joined, length)
        finally:
            PyMem_Free(joined)


cdef inline Attributes attributes_for(Node node):
    cdef Attributes attributes = Attributes.__new__(Attributes)
    attributes.tree, attributes.entry = node.tree, node.entry
    return attributes


cdef void* doubled(void* array, int32_t* room, size_t item_size) except NULL:
    cdef size_t more = 2 * <size_t> room[0] or FIRST_ROOM
    array = PyMem_Realloc(array, more * item_size) if more < 1 << 30 else NULL
    if array == NULL:
        raise MemoryError
    room[0] = more
    return array


@cython.final
@cython.no_gc
cdef class Tree:
    def __cinit__(self, parser):
        self.parser = parser  # It owns the nodes.
        if not isinstance(parser, lexbor.LexborHTMLParser):
            raise TypeError("a Tree is made from a LexborHTMLParser")
        cdef Source* source = (<Source*> <uintptr_t> parser.root.mem_id).parent
        cdef int32_t place, parent = -1, prev = -1
        while True:
            place = self.add(source, parent, prev)
            if source.first_child:
                source, parent, prev = source.first_child, place, -1
                continue
            self.entries[place].end = self.size
            while source.next == NULL and parent >= 0:
                source, place, parent = source.parent, parent, self.entries[parent].parent
                self.entries[place].end = self.size
            if parent < 0:
                return
            source, prev = source.next, place

    def __dealloc__(self):
        PyMem_Free(self.entries)
        PyMem_Free(self.attributes)

    cdef int add(self, void* node, int32_t parent, int32_t prev) except -1:
        cdef Source* source = <Source*> node
        cdef size_t length = 0
        cdef Attribute* attribute
        if self.size == self.room:
            self.entries = <Entry*> doubled(self.entries, &self.room, sizeof(Entry))
        cdef Entry* entry = self.entries + self.size
        entry.source, entry.parent, entry.prev, entry.names = source, parent, prev, 0
        entry.tag_id = source.tag_id if source.tag_id < TAG_IDS else 0
        entry.is_element = source.kind == ELEMENT
        entry.first_attribute = self.attribute_count
        cdef AttributeSource* given = attributes_of(source) if entry.is_element else NULL
        while given:
            if self.attribute_count == self.attribute_room:
                self.attributes = <Attribute*> doubled(
                    self.attributes, &self.attribute_room, sizeof(Attribute)
                )
            attribute = self.attributes + self.attribute_count
            self.attribute_count += 1
            attribute.name = attribute_name(given, &length)
            attribute.name_length = length
            attribute.value = given.value.start if given.value else NULL
            attribute.value_length = given.value.length if given.value else 0
            entry.names |= bit_of(attribute.name, length)
            given = given.next
        entry.attribute_count = self.attribute_count - entry.first_attribute
        self.size += 1
        return self.size - 1

    cdef Node node_at(self, int32_t place):
        if place < 0:
            return None
        cdef Node node = Node.__new__(Node)
        node.tree, node.entry = self, self.entries + place
        node.mem_id, node.tag = <size_t> node.entry.source, tag_of(node.entry)
        return node

    @property
    def root(self):
        return self.css_first("html")

    def indexed(self, list nodes):
        """This index's nodes for those of the parser. In document order, they take one scan."""
        cdef int32_t place = 0
        cdef uintptr_t source
        found = []
        for node in nodes:
            source = node.mem_id
            for _ in range(self.size):
                if <uintptr_t> self.entries[place].source == source:
                    break
                place = place + 1 if place + 1 < self.size else 0
            else:
                raise ValueError("the node is not in this tree")
            found.append(self.node_at(place))
        return found

    cpdef list css(self, str selector):
        return query_for(selector).search(self, 0, False)

    cpdef Node css_first(self, str selector):
        return self.node_at(0).css_first(selector)

    cpdef list tags(self, str name):
        return self.css(name)


def tree_of(parser):
    return Tree(parser)


def parser_of(Tree tree not None):
    return tree.parser


def select(Tree tree not None, selector):
    return tree.indexed(tree.parser.css(selector))


@cython.final
cdef class Step:
    cdef bytes tag, name, value
    cdef uint8_t tag_id
    cdef char operator, relation
    cdef bint ignores_case
    cdef Step before
    cdef int shifts[256]  # For Horspool's search, by the letter under the value's last.

    def __cinit__(self, step):
        self.tag, self.name = step.tag.encode(), step.name.encode()
        self.ignores_case = step.ignores_case
        self.value = (step.value.lower() if self.ignores_case else step.value).encode()
        self.operator, self.relation = ord(step.operator[:1] or "\0"), ord(step.relation or "\0")
        self.before = Step(step.before) if step.before else None
        tag_id = lexbor.LexborHTMLParser("").create_node(step.tag).tag_id if step.tag else 0
        self.tag_id = tag_id if tag_id < TAG_IDS else 0
        start = self.value[:-1].lower()
        self.shifts = [len(start) - start.rfind(bytes([code]).lower()) for code in range(256)]

    cdef bint matches(self, Tree tree, Entry* entry) noexcept:
        cdef size_t length = 0
        cdef const char* name
        cdef Attribute* attribute
        if not entry.is_element or (self.tag and entry.tag_id != self.tag_id):
            return False
        if self.tag and not self.tag_id:
            name = element_name(entry.source, &length)
            if length != <size_t> len(self.tag) or memcmp(name, <char*> self.tag, length):
                return False
        if self.name:
            attribute = find(tree, entry, self.name, len(self.name))
            if not attribute or (self.operator and not self.allows(attribute)):
                return False
        if self.before is None:
            return True
        cdef int32_t place = entry.parent if self.relation == b">" else entry.prev
        while place >= 0 and not tree.entries[place].is_element:
            place = tree.entries[place].prev
        return place >= 0 and self.before.matches(tree, tree.entries + place)

    cdef bint allows(self, Attribute* attribute) noexcept:
        cdef const char* value = attribute.value
        cdef Py_ssize_t at = 0, size = len(self.value)
        cdef Py_ssize_t last = <Py_ssize_t> attribute.value_length - size
        cdef const char* after = value + size
        if self.operator == b"=" and last != 0:
            return False
        while at <= last:
            if self.is_at(value + at):
                if self.operator != b"~":
                    return True
                if (at == 0 or is_space(value[at - 1])) and (at == last or is_space(after[at])):
                    return True
            at += self.shifts[<uint8_t> after[at - 1]]
        return False

    cdef inline bint is_at(self, const char* start) noexcept:
        cdef const char* wanted = self.value
        cdef char letter
        for n in range(len(self.value)):
            letter = start[n] + 32 if self.ignores_case and b"A" <= start[n] <= b"Z" else start[n]
            if letter != wanted[n]:
                return False
        return True


@cython.final
cdef class Query:
    cdef list steps
    # What an entry must have, for the steps to be tried on it.
    cdef uint8_t tag_ids[TAG_IDS]
    cdef uint64_t names

    def __cinit__(self, str selector):
        cdef Step step
        self.steps = [Step(one) for one in parse_selectors(selector)]
        memset(self.tag_ids, 0, TAG_IDS)
        for step in self.steps:
            if step.tag:
                self.tag_ids[step.tag_id] = True
            else:
                self.names |= bit_of(step.name, len(step.name))

    cdef list search(self, Tree tree, int32_t start, bint wants_one):
        """As in Lexbor, the start may match, and a node comes once for each selector it matches."""
        cdef list found = []
        cdef Entry* entries = tree.entries
        cdef int32_t place
        for place in range(start, entries[start].end):
            if self.tag_ids[entries[place].tag_id] or entries[place].names & self.names:
                for step in self.steps:
                    if (<Step> step).matches(tree, entries + place):
                        found.append(tree.node_at(place))
                        if wants_one:
                            return found
        return found


cdef inline Query query_for(str selector):
    query = queries.get(selector)
    if query is None:
        query = queries[selector] = Query(selector)
    return <Query> query
