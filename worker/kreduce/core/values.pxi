# Values as bytes: a varint of (size << 4 | type), then `size` bytes.
# Only exact built-in types are written directly, so that everything comes back as the same type.

cdef enum:
    V_NONE, V_FALSE, V_TRUE, V_INT, V_FLOAT, V_STR, V_BYTES, V_TUPLE, V_LIST, V_DICT
    V_DATE, V_NAIVE, V_UTC, V_PICKLE

cdef enum:
    VALUE_DEPTH = 32  # anything deeper may be a cycle, which pickle can handle
    MAX_VALUE = 1 << 30
    NAMES = 256
    ONE_SIZE = 2  # the bytes of the value 1

cdef object pickle_dumps = pickle.dumps, pickle_loads = pickle.loads
cdef object utc = UTC
cdef object one = 1  # the commonest value by far, so it takes a shorter way to the same bytes
cdef list names = [""] * NAMES  # recent dict keys: rows repeat theirs, so they can share them


cdef inline int write_value(Buffer* out, object value) except -1:
    cdef size_t start = out.size
    if value is one:
        write_word(out, V_INT, 1 << 1)
    elif not write_plain(out, value, 0):
        out.size = start
        write_pickled(out, value)
    return 0


cdef int write_ones(Buffer* out, size_t count) except -1:
    cdef size_t i
    room(out, ONE_SIZE * count)
    for i in range(count):
        write_value(out, one)
    return 0


cdef inline bint skip_one(Span* source) noexcept:
    """Steps over the next value if it is 1, with no decoding: a count reads millions of them."""
    cdef const uint8_t* at = source.start
    if size_of(source[0]) < ONE_SIZE or at[0] != (1 << 4 | V_INT) or at[1] != 1 << 1:
        return False
    source.start += ONE_SIZE
    return True


cdef int write_pickled(Buffer* out, object value) except -1:
    try:
        data = pickle_dumps(value, 5)
    except MemoryError:
        raise
    except Exception as error:
        raise PairError(f"the value {describe(value)} cannot be pickled: {error}") from None
    return write_sized(out, V_PICKLE, span_of(data))


cdef inline int write_plain(Buffer* out, object value, int depth) except -1:
    """Returns whether the value has a direct encoding."""
    cdef int overflow = 0
    cdef int64_t number
    cdef Span text
    if type(value) is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        # The sign goes into the lowest bit, so that small numbers of either sign are short.
        return not overflow and write_word(out, V_INT, <uint64_t>number << 1 ^ (number >> 63))
    if type(value) is str:
        owner = view_text(value, &text)
        return write_sized(out, V_STR, text)
    return write_other(out, value, depth)


cdef int write_other(Buffer* out, object value, int depth) except -1:
    cdef double real
    if value is None:
        return write_word(out, V_NONE, 0)
    if type(value) is float:
        real = PyFloat_AS_DOUBLE(value)
        return write_word(out, V_FLOAT, swap_bytes(load_word(<uint8_t*>&real)))
    if type(value) is tuple or type(value) is list or type(value) is dict:
        return depth < VALUE_DEPTH and write_container(out, value, depth + 1)
    if type(value) is bool:
        return write_word(out, V_TRUE if value is True else V_FALSE, 0)
    if type(value) is bytes:
        return write_sized(out, V_BYTES, span_of(value))
    if PyDate_CheckExact(value):
        return write_word(out, V_DATE, pack_date(value))
    if PyDateTime_CheckExact(value) and not PyDateTime_DATE_GET_FOLD(value):
        zone = datetime_tzinfo(value)
        if zone is None or zone is utc:
            return write_word(out, V_NAIVE if zone is None else V_UTC, pack_datetime(value))
    return False


cdef inline int write_word(Buffer* out, int kind, uint64_t word) except -1:
    """Leaves out the word's high zero bytes."""
    cdef size_t size = (71 - leading_zeros(word)) >> 3 if word else 0
    cdef uint8_t* at = room(out, 10)
    cdef size_t header = store_varint(at, size << 4 | kind)
    store_word(at + header, word)
    out.size += header + size
    return True


cdef inline int write_sized(Buffer* out, int kind, Span data) except -1:
    if size_of(data) > MAX_VALUE:
        refuse_size(size_of(data))
    append_varint(out, size_of(data) << 4 | kind)
    append_span(out, data)
    return True


cdef int refuse_size(size_t size) except -1:
    raise PairError(f"a key or value of {size:,} bytes is over the limit of 1 GiB: split it")


cdef int write_container(Buffer* out, object value, int depth) except -1:
    """The number of items, then the items."""
    cdef size_t start = out.size, size, header
    cdef uint8_t[LONGEST_VARINT] scratch
    cdef int kind
    room(out, 2)
    out.size += 2  # most headers fit
    append_varint(out, len(value))
    if type(value) is dict:
        kind = V_DICT
        for name, item in (<dict>value).items():
            if not (write_plain(out, name, depth) and write_plain(out, item, depth)):
                return False
    else:
        kind = V_TUPLE if type(value) is tuple else V_LIST
        for item in value:
            if not write_plain(out, item, depth):
                return False
    size = out.size - start - 2
    if size > MAX_VALUE:
        refuse_size(size)
    header = store_varint(scratch, size << 4 | kind)
    if header != 2:
        room(out, header)
        memmove(out.data + start + header, out.data + start + 2, size)
        out.size = start + header + size
    memcpy(out.data + start, scratch, header)
    return True


cdef inline uint64_t pack_date(object day) noexcept:
    """Dates are in the order of these numbers, and so are the datetimes below."""
    return PyDateTime_GET_YEAR(day) << 9 | PyDateTime_GET_MONTH(day) << 5 | PyDateTime_GET_DAY(day)


cdef inline uint64_t pack_datetime(object moment) noexcept:
    cdef uint64_t word = pack_date(moment) << 5 | PyDateTime_DATE_GET_HOUR(moment)
    word = word << 6 | PyDateTime_DATE_GET_MINUTE(moment)
    word = word << 6 | PyDateTime_DATE_GET_SECOND(moment)
    return word << 20 | PyDateTime_DATE_GET_MICROSECOND(moment)


cdef object unpack_date(uint64_t word):
    try:
        return date_new(word >> 9 & 0xFFFF, word >> 5 & 15, word & 31)
    except ValueError:
        damaged("a date does not exist")


cdef object unpack_datetime(uint64_t word, object zone):
    try:
        return datetime_new(
            word >> 46, word >> 42 & 15, word >> 37 & 31,
            word >> 32 & 31, word >> 26 & 63, word >> 20 & 63, word & 0xFFFFF, zone,
        )
    except ValueError:
        damaged("a time does not exist")


cdef inline int read_frame(Span* source, Span* data) except -1:
    """Steps over one value. Returns its type, and points `data` at its bytes."""
    cdef uint64_t header
    read_varint(source, &header)
    read_span(source, header >> 4, data)
    return header & 15


cdef inline uint64_t to_word(Span data) noexcept:
    cdef uint64_t word = 0
    while data.end > data.start:
        data.end -= 1
        word = word << 8 | data.end[0]
    return word


cdef inline object read_value(Span* source, int depth):
    cdef Span data
    cdef int kind = read_frame(source, &data)
    return to_int(data) if kind == V_INT else read_other(kind, data, depth)


cdef inline object to_int(Span data):
    cdef uint64_t word = to_word(data)
    return <int64_t>(word >> 1 ^ (0 - (word & 1)))


cdef object read_other(int kind, Span data, int depth):
    cdef uint64_t word
    cdef double real = 0
    if kind == V_STR:
        return to_text(data)
    if kind == V_FLOAT:
        word = swap_bytes(to_word(data))
        memcpy(&real, &word, 8)
        return real
    if kind == V_TUPLE or kind == V_LIST or kind == V_DICT:
        return read_container(kind, data, depth + 1)
    if kind == V_NONE:
        return None
    if kind == V_FALSE or kind == V_TRUE:
        return kind == V_TRUE
    if kind == V_BYTES:
        return to_bytes(data)
    if kind == V_DATE:
        return unpack_date(to_word(data))
    if kind == V_NAIVE or kind == V_UTC:
        return unpack_datetime(to_word(data), utc if kind == V_UTC else None)
    if kind == V_PICKLE:
        try:
            return pickle_loads(to_bytes(data))
        except ModuleNotFoundError:
            return unpickle(to_bytes(data))
    damaged("a value has no known type")


cdef object read_container(int kind, Span data, int depth):
    cdef uint64_t count, i
    cdef dict mapping
    read_varint(&data, &count)
    if count > size_of(data) or depth > VALUE_DEPTH:
        damaged("a container is too long or too deep")
    if kind == V_DICT:
        mapping = {}
        for i in range(count):
            name = read_name(&data, depth)
            mapping[name] = read_value(&data, depth)
        return mapping
    if kind == V_LIST:
        return [read_value(&data, depth) for i in range(count)]
    items = PyTuple_New(count)
    for i in range(count):
        item = read_value(&data, depth)
        Py_INCREF(item)
        PyTuple_SET_ITEM(items, i, item)
    return items


cdef inline object read_name(Span* source, int depth):
    cdef Span data
    cdef Span ahead = source[0]
    cdef size_t slot
    if read_frame(&ahead, &data) != V_STR or not 0 < size_of(data) <= 32:
        return read_value(source, depth)
    source[0] = ahead
    slot = (size_of(data) * 59 + data.start[0] * 7 + (data.end - 1)[0]) % NAMES
    name = names[slot]
    if not same(data, span_at(<const uint8_t*>PyUnicode_DATA(name), PyUnicode_GET_LENGTH(name))):
        name = to_text(data)
        if PyUnicode_IS_COMPACT_ASCII(name):
            names[slot] = name
    return name


cdef str describe(object thing):
    return f"{reprlib.repr(thing)} ({type(thing).__name__})"
