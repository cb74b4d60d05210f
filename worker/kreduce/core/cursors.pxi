# Where pairs come from: a cursor steps through entries, and these iterators decode them.

cdef class Cursor:
    cdef Entry entry  # valid until the next step
    # Job code may catch what reading raises. It is kept, so that it cannot pass for the end.
    cdef readonly object failure
    # The bytes before the value that was last handed out. One key may have all of a task's values.
    cdef Tally passed
    cdef const uint8_t* counted  # how far into the entry's values that count has come

    def __cinit__(self):
        self.passed = Tally(None)

    cdef int step(self) except -1:
        raise NotImplementedError

    cdef inline int advance(self) except -1:
        """Returns whether there is another entry."""
        if self.failure is not None:
            raise self.failure
        try:
            return self.step()
        except BaseException as error:
            self.failure = error
            raise

    cdef inline void count_values(self) noexcept:
        if self.counted != NULL:
            self.passed.count[0] += self.entry.values.start - self.counted
            self.counted = self.entry.values.start

    cdef inline object next_value(self):
        self.count_values()
        cdef Span* values = &self.entry.values
        cdef uint8_t header = values.start[0]
        cdef Span data = span_at(values.start + 1, header >> 4)
        if header & 0x8F == V_INT and header >> 4 < size_of(values[0]):  # it cannot fail
            values.start = data.end
            return to_int(data)
        return self.next_other_value()

    cdef object next_other_value(self):
        try:
            return read_value(&self.entry.values, 0)
        except BaseException as error:
            self.failure = error
            raise


@cython.final
cdef class Pairs:
    """Every (key, value) of a cursor."""

    cdef Cursor cursor

    def __init__(self, Cursor cursor not None):
        self.cursor = cursor

    def __iter__(self):
        return self

    def __next__(self):
        cdef Entry* entry = &self.cursor.entry
        while not size_of(entry.values):
            if not self.cursor.advance():
                raise StopIteration
        self.cursor.count_values()
        return read_spelled(entry.key, entry.spelling), self.cursor.next_other_value()


HEAVY_KEYS = 3


@cython.final
cdef class Groups:
    """Every (key, values) of a sorted cursor. The values stream, however many they are."""

    cdef Cursor cursor
    cdef Buffer encoded  # the current key, which outlives its first entry
    cdef uint64_t serial  # of the current key
    cdef bint inside  # whether the cursor is on an entry of the current key
    cdef bint ahead  # whether it is on the first entry of the next
    cdef readonly object key
    cdef uint64_t size  # of the current key's values so far
    cdef uint64_t least_heavy  # the size that a key must pass to be among the heaviest
    cdef readonly list heaviest  # (size, key) of the keys that have been left

    def __init__(self, Cursor cursor not None):
        self.cursor, self.heaviest = cursor, []

    def __dealloc__(self):
        release(&self.encoded)

    def __iter__(self):
        return self

    def __next__(self):
        values = self.next_group()
        if values is None:
            raise StopIteration
        return self.key, values

    cdef Values next_group(self):
        """Sets `key`, and returns its values. None at the end."""
        return self.enter() if self.leave() else None

    cdef inline int leave(self) except -1:
        """Moves to the first entry of the next key. Returns whether there is one."""
        while self.next_entry():
            pass
        if self.size > self.least_heavy:
            self.note_heavy_key()
        self.size = 0
        self.serial += 1
        self.ahead = self.ahead or self.cursor.advance()
        return self.ahead

    cdef int note_heavy_key(self) except -1:
        cdef Py_ssize_t at = sum([size >= self.size for size, _ in self.heaviest])
        self.heaviest.insert(at, (self.size, self.key))
        if len(self.heaviest) > HEAVY_KEYS:
            self.heaviest.pop()
            self.least_heavy = self.heaviest[HEAVY_KEYS - 1][0]
        return 0

    cdef inline Values enter(self):
        cdef Entry* entry = &self.cursor.entry
        self.ahead, self.inside = False, True
        self.size = size_of(entry.values)
        self.encoded.size = 0
        append_span(&self.encoded, entry.key)
        self.key = read_spelled(entry.key, entry.spelling)
        cdef Values values = Values.__new__(Values)
        values.groups, values.serial = self, self.serial
        return values

    cdef inline int next_entry(self) except -1:
        """Returns whether the current key has another."""
        if self.inside:
            self.ahead = self.cursor.advance()
            self.inside = self.ahead and same(self.cursor.entry.key, contents(&self.encoded))
            self.ahead &= not self.inside
            if self.inside:
                self.size += size_of(self.cursor.entry.values)
        return self.inside


@cython.final
cdef class CoGroups:
    """Every key that any of several sorted cursors has. Each one's values stream by themselves."""

    cdef list sources
    cdef readonly object key

    def __init__(self, cursors):
        self.sources = [Groups(cursor) for cursor in cursors]

    @property
    def heaviest(self):
        return [each for groups in self.sources for each in groups.heaviest]

    cdef list next_arguments(self):
        """The key, and its values in each source. None at the end."""
        cdef Groups groups, least = None
        for groups in self.sources:
            if groups.leave() and (
                least is None or compare(groups.cursor.entry.key, least.cursor.entry.key) < 0
            ):
                least = groups
        if least is None:
            return None
        cdef list arguments = [None]
        for groups in self.sources:
            if groups.ahead and same(groups.cursor.entry.key, least.cursor.entry.key):
                arguments.append(groups.enter())
            else:
                arguments.append(NO_VALUES)
        arguments[0] = self.key = least.key
        return arguments


@cython.final
cdef class NoValues:
    """Of a source that lacks the key. It is false, so that `if not orders` works in a join."""

    def __iter__(self):
        return self

    def __next__(self):
        raise StopIteration

    def __bool__(self):
        return False

    def __repr__(self):
        return "<no values>"


NO_VALUES = NoValues()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Values:
    """One key's values, to be read once.

    A loop gets another object on the same values. So a second loop can be told from `next`, and
    from a second use of `iter(values)`, which rightly find nothing at the end.
    """

    cdef Groups groups  # None once they are read
    cdef uint64_t serial
    cdef bint is_loop
    cdef Values whole  # in a loop's object, if the loop began before the end
    cdef bint is_spent  # whether such a loop has reached the end
    cdef object code  # with `offset`: where in job code the last such loop began
    cdef int offset

    def __iter__(self):
        if self.is_loop:
            return self
        if self.code is not None:
            check_second_loop("values", self.code, self.offset, self.is_spent)
        cdef Values loop = Values.__new__(Values)
        loop.is_loop = True
        if self.groups is not None and (self.is_inside_entry() or self.has_more()):
            loop.groups, loop.serial, loop.whole = self.groups, self.serial, self
            self.code = running_code(&self.offset)
        return loop

    def __next__(self):
        if self.is_inside_entry():
            if skip_one(&self.groups.cursor.entry.values):
                return one
        elif self.groups is None or not self.has_more():
            self.groups = None
            if self.whole is not None:
                self.whole.groups, self.whole.is_spent = None, True
            raise StopIteration
        return self.groups.cursor.next_value()

    cdef inline bint is_inside_entry(self) noexcept:
        """Spares most values the call of `has_more`."""
        if self.groups is None or self.serial != self.groups.serial or not self.groups.inside:
            return False
        return size_of(self.groups.cursor.entry.values) > 0

    cdef inline int has_more(self) except -1:
        if self.serial != self.groups.serial:
            raise PairError("`values` was read after the next key began: keep list(values)")
        while not (self.groups.inside and size_of(self.groups.cursor.entry.values)):
            if not self.groups.next_entry():
                return False
        return True

    def take(self, size_t memory):
        """The next values: at least one, and about as many as fit in `memory` bytes as objects."""
        cdef list taken = []
        cdef size_t used = 0, before
        while self.groups is not None and used <= memory and self.has_more():
            before = size_of(self.groups.cursor.entry.values)
            taken.append(self.groups.cursor.next_value())
            before -= size_of(self.groups.cursor.entry.values)
            used += 100 + before * (4 if isinstance(taken[len(taken) - 1], (str, bytes)) else 24)
        return taken

    def __repr__(self):
        return "<values>"

    def __reduce__(self):
        raise TypeError("`values` can be read only once: yield list(values)")


@cython.final
cdef class Once:
    """Any other iterator that job code gets. It guards against a second loop as Values does."""

    cdef object items
    cdef str name
    cdef Once whole  # in a loop's object
    cdef bint has_given, is_spent
    cdef object code
    cdef int offset

    def __init__(self, items, str name):
        self.items, self.name = iter(items), name

    def __iter__(self):
        if self.whole is not None:
            return self
        if self.has_given:
            check_second_loop(self.name, self.code, self.offset, self.is_spent)
        cdef Once loop = Once.__new__(Once)
        loop.items, loop.whole = self.items, self
        loop.code = running_code(&loop.offset)
        return loop

    def __next__(self):
        item = next(self.items, self)
        if item is self:
            if self.has_given and self.whole is not None:
                self.whole.is_spent = True
            raise StopIteration
        if self.whole is not None and not self.has_given:
            self.has_given = self.whole.has_given = True
            self.whole.code, self.whole.offset = self.code, self.offset
        return item


cdef inline object running_code(int* offset):
    """The compiled core has no frames, so the running one is job code's."""
    cdef PyFrameObject* frame = PyEval_GetFrame()
    if frame == NULL:
        return None
    offset[0] = PyFrame_GetLasti(frame)
    return PyFrame_GetCode(frame)


cdef check_second_loop(str name, object code, int offset, bint is_spent):
    from kreduce.core import second_loop  # which loads ast, and few jobs need

    second_loop.check(name, code, offset, is_spent)
