# Merges sorted runs of blocks. Among equal keys the earlier run wins, so values keep their order.

cdef struct Run:
    uint64_t high, low  # the first 16 bytes of its key, which decide most comparisons
    Entry entry
    size_t head  # the bytes of its entry that lie before the values
    Span rest  # of its block
    bint ended


@cython.final
cdef class Merge(Cursor):
    """A tournament: `losers` holds the run that lost at each inner node, and at 0 the winner."""

    cdef list sources, blocks
    cdef Buffer memory
    cdef Run* runs
    cdef size_t* losers
    cdef size_t count
    cdef bint started

    def __cinit__(self, runs):
        self.sources = [iter(run) for run in runs]
        self.count = len(self.sources)
        self.blocks = [None] * len(self.sources)
        cdef size_t size = self.count * (sizeof(Run) + sizeof(size_t))
        self.runs = <Run*>memset(room(&self.memory, size), 0, size)
        self.losers = <size_t*>(self.runs + self.count)

    def __dealloc__(self):
        release(&self.memory)

    def count_bytes_in(self, memory not None):
        """From now on, adds the bytes that it has passed to `memory[0]`."""
        self.passed = Tally(memory)

    cdef int step(self) except -1:
        cdef size_t winner, node, rival
        if self.counted != NULL:
            winner = self.losers[0]
            self.passed.count[0] += (
                self.runs[winner].head + (self.runs[winner].entry.values.end - self.counted)
            )
        self.entry.values, self.counted = Span(NULL, NULL), NULL
        if self.count == 0:
            return False
        if self.started:
            winner = self.losers[0]
            self.load(winner)
            node = (winner + self.count) // 2
            while node:
                rival = self.losers[node]
                if precedes(self.runs + rival, self.runs + winner):
                    self.losers[node] = winner
                    winner = rival
                node //= 2
        else:
            for node in range(self.count):
                self.load(node)
            winner = self.play(1)
            self.started = True
        self.losers[0] = winner
        if self.runs[winner].ended:
            return False
        self.entry = self.runs[winner].entry
        self.counted = self.entry.values.start
        return True

    cdef size_t play(self, size_t node) noexcept:
        if node >= self.count:
            return node - self.count
        cdef size_t winner = self.play(2 * node), loser = self.play(2 * node + 1)
        if precedes(self.runs + loser, self.runs + winner):
            winner, loser = loser, winner
        self.losers[node] = loser
        return winner

    cdef inline int load(self, size_t index) except -1:
        """Moves a run to its next entry."""
        cdef Run* run = self.runs + index
        cdef uint64_t key_size, spelling_size, values_size
        while not size_of(run.rest):
            self.blocks[index] = None
            block = self.blocks[index] = next(self.sources[index], None)
            if block is None:
                run.ended = True
                run.high = run.low = <uint64_t>-1
                return 0
            run.rest = span_of(block)
        cdef const uint8_t* start = run.rest.start
        read_varint(&run.rest, &key_size)
        read_varint(&run.rest, &spelling_size)
        read_varint(&run.rest, &values_size)
        read_span(&run.rest, key_size, &run.entry.key)
        read_span(&run.rest, spelling_size, &run.entry.spelling)
        run.head = run.rest.start - start
        read_span(&run.rest, values_size, &run.entry.values)
        prefetch(run.rest.start + 64)
        run.high = key_word(run.entry.key, 0, run.rest.end)
        run.low = key_word(run.entry.key, 8, run.rest.end)
        return 0


cdef inline uint64_t key_word(Span key, size_t offset, const uint8_t* readable) noexcept:
    """Eight bytes of a key, filled up with zeros, as a number that compares as they do."""
    cdef uint64_t word = 0
    cdef size_t size
    if offset >= size_of(key):
        return 0
    size = min(size_of(key) - offset, <size_t>8)
    if <size_t>(readable - key.start) >= offset + 8:
        return swap_bytes(load_word(key.start + offset)) & (<uint64_t>-1 << (64 - 8 * size))
    memcpy(&word, key.start + offset, size)
    return swap_bytes(word)


cdef inline bint precedes(Run* a, Run* b) noexcept:
    cdef int64_t order
    if a.high != b.high:
        return a.high < b.high
    if a.low != b.low:
        return a.low < b.low
    if a.ended or b.ended:
        return not a.ended
    if size_of(a.entry.key) <= 16 or size_of(b.entry.key) <= 16:
        order = <int64_t>size_of(a.entry.key) - <int64_t>size_of(b.entry.key)
    else:
        order = compare(a.entry.key, b.entry.key)
    return order < 0 or (order == 0 and a < b)
