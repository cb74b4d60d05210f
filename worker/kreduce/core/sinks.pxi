# Where pairs go. A sink encodes each pair at once, so a later change to the object cannot alter it.
#
# A block is a row of entries: the sizes of a key, its spelling and its values, then those three.
# A key with more values than a block holds has several entries.

cdef enum:
    BLOCK = 64 << 10


cdef struct Entry:
    Span key
    Span spelling
    Span values


cdef bint refusing = False


def refuse_pairs():
    """For a forked child, whose sinks lead to its parent's files."""
    global refusing
    refusing = True


cdef class Sink:
    cdef bint holding  # whether what is put may still be taken back

    cdef int put(self, object key, object value) except -1:
        raise NotImplementedError

    cdef int put_tagged(self, object tag, object key, object value) except -1:
        raise UnreadTagError(tag)

    cdef int settle(self) except -1:
        """Passes on what has gathered, if that is enough."""
        return 0

    cdef int end_call(self) except -1:
        """All that one call of job code yields has been put, and will not be taken back."""
        return 0

    cdef int mark(self) except -1:
        raise NotImplementedError

    cdef int rewind(self) except -1:
        raise NotImplementedError

    cpdef extend(self, object pairs):
        """Takes what a mapper, combiner or reducer returned."""
        if pairs is None:
            check_not_refusing()
            return
        # Most are generators, which need no check that they can be iterated.
        for pair in pairs if PyGen_CheckExact(pairs) else iterator_of(pairs):
            check_not_refusing()
            if type(pair) is tuple and PyTuple_GET_SIZE(pair) == 2:
                self.put(<object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1))
            else:
                self.put_other(pair)
            if not self.holding:
                self.settle()
        check_not_refusing()
        if not self.holding:
            self.end_call()

    cdef int put_other(self, object pair) except -1:
        if type(pair) is not Tagged:
            key, value = as_pair(pair)
            return self.put(key, value)
        if len(pair.content) != 2:
            raise PairError("to() takes a tag, a key and a value: yield to(tag, None, value)")
        return self.put_tagged(pair.tag, pair.content[0], pair.content[1])

    def attempt(self, function, key, value):
        """Takes all the pairs of one call, or none. Returns what the call raised, if anything."""
        self.mark()
        self.holding = True
        try:
            self.extend(function(key, value))
        except (Exception, SystemExit) as error:
            self.rewind()
            return error
        finally:
            self.holding = False
        self.settle()
        self.end_call()
        return None


cdef inline int check_not_refusing() except -1:
    if refusing:
        raise PairError("a forked child cannot go on as the task: end it with sys.exit")
    return 0


cdef object iterator_of(object pairs):
    try:
        return iter(pairs)
    except TypeError:
        raise PairError(f"got {describe(pairs)}, not an iterable of pairs: use yield") from None


cdef tuple as_pair(object pair):
    if isinstance(pair, (tuple, list)):
        items = tuple(pair)
        if len(items) == 2:
            return items
    raise PairError(f"yielded {describe(pair)}, not a pair: write `yield key, value`")


cdef class ByteSink(Sink):
    """Gathers bytes, and hands them to `emit` a block at a time."""

    cdef Buffer out
    cdef size_t marked
    cdef object emit

    def __dealloc__(self):
        release(&self.out)

    cdef int settle(self) except -1:
        if self.out.size >= BLOCK:
            self.flush()
        return 0

    cdef int mark(self) except -1:
        self.marked = self.out.size
        return 0

    cdef int rewind(self) except -1:
        self.out.size = self.marked
        return 0

    cpdef flush(self):
        if self.out.size:
            block = to_bytes(contents(&self.out))
            self.out.size = 0
            if self.out.capacity > MAPPED:
                release(&self.out)
            self.emit(block)


@cython.final
cdef class BlockSink(ByteSink):
    """Makes blocks. Pairs that are put stay in their order, and their keys may be any value."""

    cdef Buffer scratch

    def __init__(self, emit):
        self.emit = emit

    def __dealloc__(self):
        release(&self.scratch)

    cdef int put(self, object key, object value) except -1:
        cdef size_t size
        self.scratch.size = 0
        write_value(&self.scratch, key)
        size = self.scratch.size
        write_value(&self.scratch, value)
        cdef uint8_t* at = self.scratch.data
        cdef Span values = Span(at + size, at + self.scratch.size)
        return self.add(Entry(Span(at, at), Span(at, at + size), values))

    cdef inline int add(self, Entry entry) except -1:
        cdef size_t key = size_of(entry.key), spelling = size_of(entry.spelling)
        cdef size_t values = size_of(entry.values)
        cdef uint8_t* at = room(&self.out, 3 * LONGEST_VARINT + key + spelling + values)
        at += store_varint(at, key)
        at += store_varint(at, spelling)
        at += store_varint(at, values)
        copy_bytes(at, entry.key.start, key)
        copy_bytes(at + key, entry.spelling.start, spelling)
        copy_bytes(at + key + spelling, entry.values.start, values)
        self.out.size = at + key + spelling + values - self.out.data
        return 0

    cdef int add_in_pieces(self, Entry entry) except -1:
        cdef Span rest = entry.values, skipped
        while size_of(rest):
            entry.values = rest
            if size_of(rest) <= BLOCK:
                rest.start = rest.end
            while size_of(rest) and rest.start - entry.values.start < BLOCK:
                read_frame(&rest, &skipped)
            entry.values.end = rest.start
            self.add(entry)
            self.settle()
        return 0

    def copy(self, Cursor cursor not None):
        """Takes all of a cursor's entries, without decoding them."""
        while cursor.advance():
            self.add_in_pieces(cursor.entry)


@cython.final
cdef class TextSink(ByteSink):
    """Makes lines of `key SEPARATOR value`. `render` gives the bytes of all but the plainest.

    A key or a value that stands alone is free text, and may be many lines.
    """

    cdef bytes separator
    cdef object render

    def __init__(self, emit, bytes separator not None, render):
        self.emit = emit
        self.separator = separator
        self.render = render

    cdef int put(self, object key, object value) except -1:
        if key is not None and value is not None:
            self.write_cell(key)
            append_span(&self.out, span_of(self.separator))
            self.write_cell(value)
        elif key is not None or value is not None:
            self.write(value if key is None else key)
        return append_byte(&self.out, b"\n")

    cdef inline int write_cell(self, object cell) except -1:
        cdef size_t start = self.out.size
        self.write(cell)
        cdef size_t size = self.out.size - start
        if isinstance(cell, str) and size and (
            memchr(self.out.data + start, b"\n", size) or memchr(self.out.data + start, b"\r", size)
        ):
            raise CellError(cell, "a line end")
        return 0

    cdef int write(self, object field) except -1:
        cdef Span text
        cdef int overflow = 0
        cdef int64_t number
        if type(field) is str and view_text(field, &text) is field:
            return append_span(&self.out, text)
        if type(field) is int:
            number = PyLong_AsLongLongAndOverflow(field, &overflow)
            if not overflow:
                return append_decimal(&self.out, number)
        if type(field) is float and isfinite(PyFloat_AS_DOUBLE(field)):
            return self.write(repr(field))
        cdef bytes rendered = self.render(field)
        return append_span(&self.out, span_of(rendered))


cdef int append_decimal(Buffer* out, int64_t number) except -1:
    cdef uint8_t[20] digits
    cdef size_t first = 20
    cdef uint64_t rest = 0 - <uint64_t>number if number < 0 else number
    if number < 0:
        append_byte(out, b"-")
    while rest or first == 20:
        first -= 1
        digits[first] = c"0" + rest % 10
        rest //= 10
    return append(out, &digits[first], 20 - first)


@cython.final
cdef class CallSink(Sink):
    """Calls `write(prepare(key, value))`. In an attempt, `write` waits until that has succeeded.

    So what `prepare` returns must not change with the pair's objects.
    """

    cdef object prepare, write
    cdef list held

    def __init__(self, prepare, write):
        self.prepare, self.write = prepare, write
        self.held = []

    cdef int put(self, object key, object value) except -1:
        self.held.append(self.prepare(key, value))
        return 0

    cdef int settle(self) except -1:
        self.flush()
        return 0

    cdef int mark(self) except -1:
        return 0  # nothing is held between attempts

    cdef int rewind(self) except -1:
        self.held.clear()
        return 0

    cpdef flush(self):
        held, self.held = self.held, []
        for item in held:
            self.write(item)
