# The loops that call job code.

@cython.final
cdef class Caller:
    """Calls job code for each record or key.

    It counts the calls that have begun in `progress[0]`, and the mapped records in `records[0]`.
    """

    cdef Tally calls, mapped  # they keep the memory of the two pointers alive
    cdef uint64_t* progress
    cdef uint64_t* records
    # What the last call was about, for the message if it raised.
    cdef readonly Py_ssize_t index
    cdef readonly object key

    def __cinit__(self, progress not None, records=None):
        self.calls, self.mapped = Tally(progress), Tally(records)
        self.progress, self.records = self.calls.count, self.mapped.count

    def map_values(
        self, mapper, key, list values not None, Sink sink not None,
        Py_ssize_t start=0, double slow=INFINITY,
    ):
        """For records that share their key. Stops after a `slow` call, and returns its seconds."""
        cdef double before, now = rough_seconds()
        self.index = start - 1
        while self.index + 1 < len(values):
            self.index += 1
            self.progress[0] += 1
            sink.extend(mapper(key, values[self.index]))
            self.records[0] += 1
            before, now = now, rough_seconds()
            if now - before >= slow:
                return now - before
        return None

    def map_pairs(self, mapper, pairs, Sink sink not None, double slow=INFINITY):
        """The same for pairs. Without a mapper, they pass as they are."""
        cdef double before, now = rough_seconds()
        self.index = -1
        for key, value in pairs:
            self.index += 1
            self.key = key
            self.progress[0] += 1
            if mapper is None:
                sink.put(key, value)
                sink.settle()
                sink.end_call()
                self.records[0] += 1
                continue
            sink.extend(mapper(key, value))
            self.records[0] += 1
            before, now = now, rough_seconds()
            if now - before >= slow:
                return now - before
        return None

    def map_relayed(self, mapper, list flat not None, Sink sink not None, double slow):
        """The same for a Relay's list. It removes the pairs that it has mapped."""
        cdef double before, now = rough_seconds()
        cdef Py_ssize_t at = 0
        while at + 1 < len(flat):
            self.key, value = flat[at], flat[at + 1]
            flat[at + 1] = None  # so that its memory serves the next, while the CPU has it at hand
            at += 2
            self.progress[0] += 1
            sink.extend(mapper(self.key, value))
            before, now = now, rough_seconds()
            if now - before >= slow:
                del flat[:at]
                return now - before
        del flat[:]
        return None

    def counted(self, records):
        """For a loop elsewhere: each record counts as mapped once the next is asked for."""
        self.index = -1
        for record in records:
            self.index += 1
            self.progress[0] += 1
            yield record
            self.records[0] += 1

    def reduce(self, reducer, Groups groups not None, Sink sink not None):
        while (values := groups.next_group()) is not None:
            self.progress[0] += 1
            sink.extend(reducer(groups.key, values))

    def reduce_together(self, reducer, CoGroups groups not None, Sink sink not None):
        while (arguments := groups.next_arguments()) is not None:
            self.progress[0] += 1
            sink.extend(reducer(*arguments))

    def combine(self, combiner, Sorted cursor not None, BlockSink blocks not None):
        """Writes the combined entries of the cursor's current partition."""
        cdef Groups groups = Groups(cursor)
        cdef Combined sink = Combined.__new__(Combined)
        sink.groups, sink.blocks = groups, blocks
        while (values := groups.next_group()) is not None:
            self.key = groups.key
            self.progress[0] += 1
            sink.entry = cursor.entry  # it stays valid: a Sorted holds all its bytes to the end
            sink.extend(combiner(groups.key, values))
            sink.finish_entry()


@cython.final
cdef class Combined(Sink):
    """Gathers what a combiner yields for one key."""

    cdef Groups groups
    cdef BlockSink blocks
    cdef Entry entry
    cdef Buffer values, scratch

    def __dealloc__(self):
        release(&self.values)
        release(&self.scratch)

    cdef int put(self, object key, object value) except -1:
        if key is not self.groups.key:
            self.scratch.size = 0
            write_key(&self.scratch, key, 0)
            if not same(contents(&self.scratch), self.entry.key):
                raise PairError(
                    f"the combiner changed the key {reprlib.repr(self.groups.key)}"
                    f" to {reprlib.repr(key)}: only a reducer may do that"
                )
        write_value(&self.values, value)
        return self.finish_entry() if self.values.size >= BLOCK else 0

    cdef int put_tagged(self, object tag, object key, object value) except -1:
        raise PairError("only a mapper or a reducer may yield to(tag, ...)")

    cdef int finish_entry(self) except -1:
        if self.values.size:
            self.entry.values = contents(&self.values)
            self.blocks.add(self.entry)
            self.values.size = 0
            self.blocks.settle()
        return 0
