# The key columns of an Arrow batch: hashes them or finds their range, and orders rows by partition.
#
# Each row's key becomes bytes first. Equal keys have equal bytes whatever the columns' widths,
# scales and units, and the order of the bytes is the order of the keys, with NaN and null last.

cdef enum:
    T_BELOW = 0x10  # a float below what 128 bits hold; K_HUGE_NEGATIVE and the rest come between
    T_ABOVE = 0x2E
    T_NULL = 0xFF

cdef enum:
    # Hashing a key right after writing it makes the CPU wait (a store-forwarding stall).
    KEYS_AT_ONCE = 32
    KEY_PADDING = 16  # zeros after each key, so that it can be read in whole words

cdef uint64_t LAST_MIX = 0xD6E8FEB86659FD93ULL

cdef enum CellKind:
    NULLS, BOOLEANS, SIGNED, UNSIGNED, FLOATS, DECIMALS, TIMES, STRINGS


cdef struct Column:
    CellKind kind
    int width  # of a value or an offset, in bytes
    int64_t offset
    const uint8_t* validity
    const uint8_t* values
    const uint8_t* characters
    int128 unit  # how many of the stored steps make 1, or a second
    int128 finest  # how many of the finest steps make a stored one


@cython.final
cdef class KeyColumns:
    """Of a batch whose columns are numbers, decimal128, times, strings or binary, and not encoded."""

    cdef object capsules  # which own the batch's memory
    cdef Buffer memory, keys
    cdef size_t[KEYS_AT_ONCE + 1] key_starts
    cdef Column* columns
    cdef size_t count, rows

    def __init__(self, batch):
        self.capsules = batch.__arrow_c_array__()
        cdef ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(self.capsules[0], "arrow_schema")
        cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(self.capsules[1], "arrow_array")
        if array.length >= 1 << 31 or array.offset:
            raise ValueError("a batch is too long, or a slice of a struct")
        self.columns = <Column*>room(&self.memory, array.n_children * sizeof(Column))
        cdef int64_t i
        for i in range(array.n_children):
            read_column(self.columns + i, schema.children[i], array.children[i])
        self.count, self.rows = array.n_children, array.length

    def __dealloc__(self):
        release(&self.memory)
        release(&self.keys)

    def encoded(self, every=1):
        """The keys of the rows 0, `every`, and so on."""
        keys = []
        for row in range(0, <object>self.rows, every):
            self.hold_keys(row, 1)
            keys.append(to_bytes(self.held_key(0)))
        return keys

    def split(self, uint32_t partitions, list bounds=None):
        """Returns the rows' indexes (32 bits each) by partition, and where each partition starts.

        A row's partition is the number of `bounds` (encoded keys, ascending) that are not above
        its key, or else follows from its hash. Rows of one partition keep their order.
        """
        if partitions == 0 or (bounds is not None and len(bounds) >= partitions):
            raise ValueError("too few partitions")
        indexes = PyBytes_FromStringAndSize(NULL, 4 * self.rows)
        scratch = bytearray(4 * (self.rows + partitions + 1))
        cdef uint32_t* ordered = <uint32_t*>PyBytes_AS_STRING(indexes)
        cdef uint32_t* starts = <uint32_t*><char*>scratch
        cdef uint32_t* chosen = starts + partitions + 1
        cdef size_t row, i
        if bounds is not None:
            self.find_ranges(bounds, chosen)
        elif not self.hash_integers(partitions, chosen):
            for row in range(self.rows):
                chosen[row] = (hash_span(self.next_key(row)) >> 32) * partitions >> 32
        for row in range(self.rows):
            starts[chosen[row] + 1] += 1
        for i in range(partitions):
            starts[i + 1] += starts[i]
        borders = [starts[i] for i in range(<size_t>partitions + 1)]
        for row in range(self.rows):
            ordered[starts[chosen[row]]] = row
            starts[chosen[row]] += 1
        return indexes, borders

    cdef bint hash_integers(self, uint32_t partitions, uint32_t* chosen) noexcept:
        """The most usual key is one integer, which needs no bytes. Returns False for any other."""
        if self.count != 1 or self.columns.kind != SIGNED or self.columns.validity != NULL:
            return False
        cdef Column column = self.columns[0]
        cdef int64_t whole
        cdef size_t row
        for row in range(self.rows):
            whole = signed_at(&column, column.offset + row)
            if not -HUGE <= whole < HUGE:
                return False
            chosen[row] = (hash_doubled(2 * whole) >> 32) * partitions >> 32
        return True

    cdef int find_ranges(self, list bounds, uint32_t* chosen) except -1:
        """The first eight bytes decide most comparisons, and need no branch."""
        cdef size_t count = len(bounds), row, low, size, half
        heads = bytearray(8 * count + 8)
        cdef uint64_t* words = <uint64_t*><char*>heads
        cdef uint64_t word
        cdef Span key
        for low in range(count):
            key = span_of(bounds[low])
            words[low] = key_word(key, 0, key.end)
        words[count] = <uint64_t>-1
        for row in range(self.rows):
            key = self.next_key(row)
            word = key_word(key, 0, key.end + 8)
            low, size = 0, count + 1
            while size > 1:
                half = size // 2
                low += half * (words[low + half - 1] < word)
                size -= half
            chosen[row] = find_range(bounds, key) if words[low] == word else low
        return 0

    cdef inline Span next_key(self, size_t row) except *:
        """Must be called for the rows 0, 1, 2 and so on, as it encodes some ahead."""
        if row % KEYS_AT_ONCE == 0:
            self.hold_keys(row, min(self.rows - row, <size_t>KEYS_AT_ONCE))
        return self.held_key(row % KEYS_AT_ONCE)

    cdef int hold_keys(self, size_t first, size_t count) except -1:
        cdef size_t row, i
        self.keys.size = 0
        for row in range(count):
            for i in range(self.count):
                write_cell(&self.keys, self.columns + i, first + row, i + 1 < self.count)
            memset(room(&self.keys, KEY_PADDING), 0, KEY_PADDING)
            self.keys.size += KEY_PADDING
            self.key_starts[row + 1] = self.keys.size
        return 0

    cdef inline Span held_key(self, size_t index) noexcept:
        cdef size_t end = self.key_starts[index + 1] - KEY_PADDING
        return Span(self.keys.data + self.key_starts[index], self.keys.data + end)


cdef inline uint64_t hash_span(Span key) noexcept:
    cdef uint64_t state = size_of(key)
    while key.start < key.end:
        state = hash_words(state, load_word(key.start), load_word(key.start + 8))
        key.start += 16
    return mix(state, LAST_MIX)


cdef inline uint64_t hash_doubled(int64_t doubled) noexcept:
    """What `hash_span` gives for the bytes of `write_doubled`."""
    cdef size_t size = size_of_doubled(doubled)
    cdef uint64_t kind = K_ZERO - size if doubled < 0 else K_ZERO + size
    cdef uint64_t digits = swap_bytes(<uint64_t>doubled << (64 - 8 * size)) if size else 0
    return mix(hash_words(size + 1, kind | digits << 8, digits >> 56), LAST_MIX)


cdef inline uint64_t hash_words(uint64_t state, uint64_t first, uint64_t second) noexcept:
    return mix(first ^ 0x9E3779B97F4A7C15ULL, second ^ 0xC2B2AE3D27D4EB4FULL ^ state)


cdef int read_column(Column* column, ArrowSchema* schema, ArrowArray* array) except -1:
    """By the format strings of Arrow's C data interface."""
    cdef str format = schema.format.decode()
    cdef int digits
    memset(column, 0, sizeof(Column))
    if format == "n":
        return 0
    if schema.dictionary != NULL:
        raise TypeError("a key column is a dictionary")
    column.unit = column.finest = 1
    if format == "b":
        column.kind = BOOLEANS
    elif format in ("c", "s", "i", "l", "C", "S", "I", "L"):
        column.kind = SIGNED if format.islower() else UNSIGNED
        column.width = 1 << "csil".index(format.lower())
    elif format == "tdD":
        column.kind, column.width = SIGNED, 4
    elif format == "g":
        column.kind = FLOATS
    elif format in ("u", "z", "U", "Z"):
        column.kind, column.width = STRINGS, 4 if format.islower() else 8
        column.characters = <const uint8_t*>array.buffers[2]
    elif format[:2] in ("ts", "tt", "tD"):
        digits = 3 * "smun".index(format[2])
        column.kind, column.width = TIMES, 4 if format in ("tts", "ttm") else 8
        column.unit, column.finest = power_of_ten(digits), power_of_ten(9 - digits)
    elif format[:2] == "d:" and format.split(",")[2:] in ([], ["128"]):
        digits = int(format.split(",")[1])
        if not 0 <= digits <= 38:
            raise TypeError("a decimal key has a scale below 0 or above 38")
        column.kind = DECIMALS
        column.unit, column.finest = power_of_ten(digits), power_of_ten(38 - digits)
    else:
        raise TypeError(f"a key column has the format {format}")
    column.offset = array.offset
    column.validity = <const uint8_t*>array.buffers[0] if array.null_count else NULL
    column.values = <const uint8_t*>array.buffers[1]
    return 0


cdef int128 power_of_ten(int exponent) noexcept:
    return 10 * power_of_ten(exponent - 1) if exponent else 1


cdef inline int write_cell(Buffer* out, Column* column, size_t row, bint more) except -1:
    cdef int128 number = 0
    cdef int64_t start
    row += column.offset
    if column.kind == NULLS or (column.validity != NULL and not bit_at(column.validity, row)):
        return append_byte(out, T_NULL)
    if column.kind == SIGNED:
        return write_whole(out, signed_at(column, row), False)
    if column.kind == STRINGS:
        start = signed_at(column, row)
        text = span_at(column.characters + start, signed_at(column, row + 1) - start)
        return write_string(out, K_STR, text, more)
    if column.kind == FLOATS:
        return write_float_cell(out, load_word(column.values + 8 * row))
    if column.kind == BOOLEANS:
        return write_whole(out, bit_at(column.values, row), False)
    if column.kind == TIMES:
        number = signed_at(column, row)
    elif column.kind == UNSIGNED:
        memcpy(&number, column.values + column.width * row, column.width & 15)
    else:
        memcpy(&number, column.values + 16 * row, 16)
    return write_scaled(out, number, column)


cdef inline bint bit_at(const uint8_t* bits, size_t index) noexcept:
    return bits[index >> 3] >> (index & 7) & 1


cdef inline int64_t signed_at(Column* column, size_t row) noexcept:
    if column.width == 8:
        return (<int64_t*>column.values)[row]
    if column.width == 4:
        return (<int32_t*>column.values)[row]
    return (<int16_t*>column.values)[row] if column.width == 2 else (<int8_t*>column.values)[row]


cdef inline int write_whole(Buffer* out, int128 whole, bint has_fraction) except -1:
    if -HUGE <= whole < HUGE:
        return write_doubled(out, 2 * <int64_t>whole + has_fraction)
    append_byte(out, K_HUGE_NEGATIVE if whole < 0 else K_HUGE_POSITIVE)
    write_wide(out, whole)
    return append_byte(out, has_fraction)


cdef inline int write_wide(Buffer* out, int128 number) except -1:
    cdef uint8_t* at = room(out, 16)
    store_word(at, swap_bytes(<uint64_t>(number >> 64)))
    store_word(at + 8, swap_bytes(<uint64_t>number))
    out.size += 16
    return 0


cdef inline int write_scaled(Buffer* out, int128 number, Column* column) except -1:
    """The whole part, and then any fraction in the finest steps that its kind of column has."""
    cdef int128 whole, fraction
    if -HUGE <= number < HUGE and column.unit < HUGE:  # a division of 128 bits is slow
        whole = <int64_t>number // <int64_t>column.unit
    else:
        whole = number // column.unit
    fraction = number - whole * column.unit
    if fraction < 0:
        whole, fraction = whole - 1, fraction + column.unit
    write_whole(out, whole, fraction != 0)
    return write_wide(out, fraction * column.finest) if fraction else 0


cdef inline int write_float_cell(Buffer* out, uint64_t bits) except -1:
    cdef double real = 0
    memcpy(&real, &bits, 8)
    if isnan(real):
        return append_byte(out, K_NAN)
    if -1e38 < real < 1e38:
        write_whole(out, <int128>floor(real), real != floor(real))
        if real == floor(real):
            return 0
    else:
        append_byte(out, T_BELOW if real < 0 else T_ABOVE)
    store_word(room(out, 8), swap_bytes(~bits if real < 0 else bits))
    out.size += 8
    return 0
