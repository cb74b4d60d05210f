# Takes pairs to the mapper of a later step in the same task, as a file would have brought them.

cdef enum:
    RELAY_BATCH = 128 << 10
    RELAY_MOST = 4 << 20

cdef object NOT_PLAIN = object()


@cython.final
cdef class Relay(Sink):
    """Gathers copies of pairs, as one list of keys and values in turn.

    `pass_on` gets them only between two calls of job code, which may hold a lock or a cursor while
    it yields. What one call yields beyond RELAY_MOST goes to `overflow`.
    """

    cdef list held
    cdef size_t size, marked_size
    cdef Py_ssize_t marked
    cdef Buffer scratch
    cdef object pass_on, overflow

    def __init__(self, pass_on, overflow):
        self.held, self.pass_on, self.overflow = [], pass_on, overflow

    def __dealloc__(self):
        release(&self.scratch)

    cdef int put(self, object key, object value) except -1:
        key, value = self.copy(key), self.copy(value)
        self.held.append(key)
        self.held.append(value)
        return 0

    cpdef extend(self, object pairs):
        """As any sink, but it needs no copy of a value that nothing else refers to."""
        cdef PyObject* value
        if not PyGen_CheckExact(pairs):
            return Sink.extend(self, pairs)
        for pair in pairs:
            check_not_refusing()
            if type(pair) is tuple and PyTuple_GET_SIZE(pair) == 2:
                value = <PyObject*>PyTuple_GET_ITEM(pair, 1)
                is_ours = references(<PyObject*>pair) == 1 and references(value) == 1
                key = self.copy(<object>PyTuple_GET_ITEM(pair, 0))
                copy = self.copy(<object>value, is_ours)
                self.held.append(key)
                self.held.append(copy)
            else:
                self.put_other(pair)
            if not self.holding:
                self.settle()
        check_not_refusing()
        if not self.holding:
            self.end_call()

    cdef int settle(self) except -1:
        if self.size >= RELAY_MOST:
            self.overflow(self.take())
        return 0

    cdef int end_call(self) except -1:
        if self.size >= RELAY_BATCH:
            self.pass_on(self.take())
        return 0

    cdef int mark(self) except -1:
        self.marked, self.marked_size = len(self.held), self.size
        return 0

    cdef int rewind(self) except -1:
        del self.held[self.marked:]
        self.size = self.marked_size
        return 0

    cpdef flush(self):
        if self.held:
            self.pass_on(self.take())

    cdef list take(self):
        held, self.held, self.size = self.held, [], 0
        return held

    cdef inline object copy(self, object value, bint is_ours=False):
        cdef Span encoded
        if self.can_share(value):
            return value
        if type(value) is dict and self.is_flat(<dict>value):
            return value if is_ours else (<dict>value).copy()
        copy = self.copy_container(value, 0)
        if copy is not NOT_PLAIN:
            return copy
        self.scratch.size = 0
        write_value(&self.scratch, value)
        self.size += self.scratch.size
        encoded = contents(&self.scratch)
        return read_value(&encoded, 0)

    cdef inline bint can_share(self, object value) except -1:
        """Whether nothing can tell the value from its copy."""
        cdef int overflow = 0
        self.size += OBJECT_SIZE
        if type(value) is str:
            self.size += PyUnicode_GET_LENGTH(value)
            return True
        if type(value) is int:
            PyLong_AsLongLongAndOverflow(value, &overflow)
            return not overflow
        if type(value) is float:
            return not isnan(PyFloat_AS_DOUBLE(value))  # a set tells NaNs apart by identity
        if type(value) is bytes:
            self.size += PyBytes_GET_SIZE(value)
            return True
        return value is None or type(value) is bool or PyDate_CheckExact(value)

    cdef inline bint is_flat(self, dict row) except -1:
        cdef Py_ssize_t at = 0
        cdef PyObject* name
        cdef PyObject* item
        while PyDict_Next(row, &at, &name, &item):
            if type(<object>name) is not str or not self.can_share(<object>item):
                return False
            self.size += PyUnicode_GET_LENGTH(<object>name)
        return True

    cdef object copy_container(self, object value, int depth):
        """A quick way for the commonest values. For the others it returns NOT_PLAIN."""
        cdef dict mapping
        cdef list items
        cdef Py_ssize_t at
        if depth == VALUE_DEPTH:
            return NOT_PLAIN
        if type(value) is dict:
            mapping = (<dict>value).copy()
            for name, item in (<dict>value).items():
                if type(name) is not str:
                    return NOT_PLAIN
                self.size += PyUnicode_GET_LENGTH(name)
                if not self.can_share(item):
                    if (item := self.copy_container(item, depth + 1)) is NOT_PLAIN:
                        return NOT_PLAIN
                    mapping[name] = item
            return mapping
        if type(value) is not list and type(value) is not tuple:
            return NOT_PLAIN
        items = list(value)
        for at in range(len(items)):
            if not self.can_share(items[at]):
                if (item := self.copy_container(items[at], depth + 1)) is NOT_PLAIN:
                    return NOT_PLAIN
                items[at] = item
        return items if type(value) is list else tuple(items)
