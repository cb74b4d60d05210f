# Keys as bytes: equal keys have equal bytes, and the order of the bytes is the order of the keys.
#
# So the bytes cannot tell 1 from 1.0 or True. They read back as the plainest of the equal keys,
# and any other travels beside them as its "spelling": the key once more, encoded as a value.

cdef enum:
    K_END = 0x00  # of a tuple, or of a string inside one
    K_ESCAPE = 0x01  # inside a tuple, the bytes 0 and 1 of a string become 1 1 and 1 2
    K_NONE = 0x02
    K_MINUS_INFINITY = 0x10
    K_HUGE_NEGATIVE = 0x11
    K_ZERO = 0x20  # and up to 8 above or below it: the sign, and the number of bytes that follow
    K_HUGE_POSITIVE = 0x2D
    K_INFINITY = 0x2E
    K_NAN = 0x2F
    K_STR = 0x30
    K_BYTES = 0x31
    K_DATE = 0x40
    K_NAIVE = 0x41
    K_AWARE = 0x42
    K_NAIVE_TIME = 0x43
    K_AWARE_TIME = 0x44
    K_TIMEDELTA = 0x45
    K_UUID = 0x46
    K_TUPLE = 0x50
    K_DIGITS = 0xFF  # after a number: the key is a Decimal between that one and the next

cdef enum:
    KEY_DEPTH = 100
    DECIMAL_DIGITS = 1000  # on either side of the point

cdef int64_t HUGE = <int64_t>1 << 62
cdef object EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
cdef object FINEST = 10 ** <object>DECIMAL_DIGITS


def encode_key(key):
    """The bytes by which a key is grouped and sorted."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    try:
        write_key(&out, key, 0)
        return to_bytes(contents(&out))
    finally:
        release(&out)


cdef inline int write_key(Buffer* out, object key, int depth) except -1:
    """Returns whether the key needs a spelling."""
    cdef Span text
    if isinstance(key, str):
        owner = view_text(key, &text)
        write_string(out, K_STR, text, depth)
        return type(key) is not str
    return write_other_key(out, key, depth)


cdef int write_other_key(Buffer* out, object key, int depth) except -1:
    cdef bint spelled
    if isinstance(key, int):
        write_integer(out, key)
        return type(key) is not int
    if isinstance(key, (tuple, list)):
        if depth == KEY_DEPTH:
            raise PairError(f"a key is nested more than {depth} deep")
        spelled = type(key) is not tuple
        append_byte(out, K_TUPLE)
        for item in key:
            spelled |= write_key(out, item, depth + 1)
        append_byte(out, K_END)
        return spelled
    if key is None:
        return append_byte(out, K_NONE)
    if isinstance(key, float):
        return write_real(out, PyFloat_AS_DOUBLE(key)) or type(key) is not float
    if isinstance(key, bytes):
        write_string(out, K_BYTES, span_of(<bytes>key), depth)
        return type(key) is not bytes
    if PyDateTime_Check(key):
        if PyDateTime_CheckExact(key) or key == key:  # which pandas' NaT is not
            return write_moment(out, key)
    elif PyDate_Check(key):
        write_ordered(out, K_DATE, pack_date(key), 3)
        return not PyDate_CheckExact(key)
    write_rare_key(out, key, depth)
    return True


cdef int write_rare_key(Buffer* out, object key, int depth) except -1:
    """These always have a spelling, so `read_key` need not know them."""
    if isinstance(key, Decimal):
        return write_decimal(out, key)
    if isinstance(key, timedelta):
        length, nanos = split_nanoseconds(key)
        return write_duration(out, K_TIMEDELTA, length, nanos)
    if isinstance(key, time):
        return write_time(out, key)
    if isinstance(key, UUID):
        append_byte(out, K_UUID)
        identifier = key.bytes
        return append_span(out, span_of(identifier))
    try:
        builtin = operator.index(key)  # such as NumPy's integers
    except TypeError:
        builtin = builtin_scalar(key)
    if type(builtin) is type(key):
        raise PairError(
            f"{describe(key)} cannot be {'part of ' if depth else ''}a key: use None, a bool,"
            " number, str, bytes, date, time, datetime, timedelta, UUID or a tuple of those"
        )
    return write_key(out, builtin, depth)


cdef inline int write_string(Buffer* out, uint8_t kind, Span data, int depth) except -1:
    cdef size_t size = size_of(data)
    cdef uint8_t* at
    if size > MAX_VALUE:
        refuse_size(size)
    at = room(out, 2 * size + 2 if depth else size + 1)
    at[0] = kind
    at += 1
    if depth == 0:  # nothing follows, so it needs no end mark
        copy_bytes(at, data.start, size)
        out.size += size + 1
        return 0
    while data.start < data.end:
        if data.start[0] <= K_ESCAPE:
            at[0] = K_ESCAPE
            at += 1
            at[0] = data.start[0] + 1
        else:
            at[0] = data.start[0]
        at += 1
        data.start += 1
    at[0] = K_END
    out.size = at + 1 - out.data
    return 0


cdef inline int write_ordered(Buffer* out, uint8_t kind, uint64_t word, size_t size) except -1:
    """A type byte, then the lowest `size` bytes of the word, highest first."""
    cdef uint8_t* at = room(out, 9)
    at[0] = kind
    if size:
        store_word(at + 1, swap_bytes(word << (64 - 8 * size)))
    out.size += size + 1
    return 0


cdef inline int write_doubled(Buffer* out, int64_t doubled) except -1:
    """A number is twice its floor, plus one if it has a fraction: ints and floats interleave."""
    cdef size_t size = size_of_doubled(doubled)
    return write_ordered(out, K_ZERO - size if doubled < 0 else K_ZERO + size, doubled, size)


cdef inline size_t size_of_doubled(int64_t doubled) noexcept:
    cdef uint64_t magnitude = ~doubled if doubled < 0 else doubled
    return (71 - leading_zeros(magnitude)) >> 3 if magnitude else doubled < 0


cdef int write_integer(Buffer* out, object number) except -1:
    cdef int overflow = 0
    cdef int64_t small = PyLong_AsLongLongAndOverflow(number, &overflow)
    cdef uint64_t size
    if not overflow and -HUGE <= small < HUGE:
        return write_doubled(out, 2 * small)
    size = int.bit_length(number) // 8 + 1
    if overflow < 0 or (not overflow and small < 0):
        write_ordered(out, K_HUGE_NEGATIVE, ~size, 4)
    else:
        write_ordered(out, K_HUGE_POSITIVE, size, 4)
    digits = int.to_bytes(number, size, "big", signed=True)
    return append_span(out, span_of(digits))


cdef int write_real(Buffer* out, double real) except -1:
    cdef uint64_t bits = load_word(<uint8_t*>&real)
    if isnan(real):
        return append_byte(out, K_NAN)
    if isinf(real):
        return append_byte(out, K_INFINITY if real > 0 else K_MINUS_INFINITY)
    if real == floor(real):
        write_integer(out, PyLong_FromDouble(real))
        return True
    write_doubled(out, 2 * <int64_t>floor(real) + 1)
    store_word(room(out, 8), swap_bytes(~bits if real < 0 else bits))
    out.size += 8
    return False


cdef int write_decimal(Buffer* out, object number) except -1:
    """As the int or float that it equals. Or as the nearest one below, then its fraction's digits.

    Whatever follows a number in a tuple is below K_DIGITS, so the order holds there too.
    """
    cdef double real
    if not number.is_finite():
        return write_real(out, float("nan" if number.is_nan() else number))
    if abs(number.adjusted()) >= DECIMAL_DIGITS:
        refuse_digits(number)
    top, bottom = number.as_integer_ratio()
    whole, rest = divmod(top, bottom)
    if not rest:
        return write_integer(out, whole)
    if whole.bit_length() > 53:  # no float this large has a fraction
        write_integer(out, whole)
    else:
        real = nearest = top / bottom
        near_top, near_bottom = nearest.as_integer_ratio()
        excess = near_top * bottom - top * near_bottom
        write_real(out, nextafter(real, -INFINITY) if excess > 0 else real)
        if not excess:
            return 0
    if bottom > FINEST:
        refuse_digits(number)
    places = bottom.bit_length()  # enough, since it is a product of twos and fives
    digits = str(rest * 10 ** places // bottom).zfill(places).rstrip("0").encode()
    append_byte(out, K_DIGITS)
    append_span(out, span_of(digits))
    return append_byte(out, K_END)


cdef int refuse_digits(object number) except -1:
    raise PairError(
        f"the key {describe(number)} is over the limit of {DECIMAL_DIGITS} digits"
        " on either side of the point: round it"
    )


cdef int write_time(Buffer* out, object key) except -1:
    clock, nanos = split_nanoseconds(key)
    length = timedelta(0, clock.second, clock.microsecond, 0, clock.minute, clock.hour)
    offset = clock.utcoffset()
    if offset is None:
        return write_duration(out, K_NAIVE_TIME, length, nanos)
    return write_duration(out, K_AWARE_TIME, length - offset, nanos)


cdef int write_duration(Buffer* out, uint8_t kind, object length, int nanos) except -1:
    cdef uint64_t micros = <uint64_t>timedelta_seconds(length) * 1000000
    micros += timedelta_microseconds(length)
    write_ordered(out, kind, <int64_t>timedelta_days(length) + (<int64_t>1 << 31), 4)
    return write_ordered(out, 0, micros * 1000 + nanos, 6)


cdef int write_moment(Buffer* out, object moment) except -1:
    cdef bint exact = PyDateTime_CheckExact(moment)
    cdef bint zoned = datetime_tzinfo(moment) is not None
    cdef int64_t micros
    if zoned and datetime.utcoffset(moment) is not None:
        since = datetime.__sub__(moment, EPOCH)
        micros = <int64_t>timedelta_days(since) * 86400 + timedelta_seconds(since)
        micros = micros * 1000000 + timedelta_microseconds(since)
        write_ordered(out, K_AWARE, micros + HUGE, 8)
    else:
        write_ordered(out, K_NAIVE, pack_datetime(moment), 8)
    cdef int nanos = 0 if exact else getattr(moment, "nanosecond", 0)  # pandas has them
    write_ordered(out, nanos >> 8, nanos, 1)
    return zoned or not exact or PyDateTime_DATE_GET_FOLD(moment)


cdef inline object read_spelled(Span key, Span spelling):
    return read_value(&spelling, 0) if size_of(spelling) else read_key(&key, 0)


cdef inline uint64_t read_ordered(Span* source, size_t size, uint64_t word) except? 1:
    """Shifts `size` bytes into the word."""
    cdef Span data
    cdef size_t i
    read_span(source, size, &data)
    for i in range(size):
        word = word << 8 | data.start[i]
    return word


cdef object read_key(Span* source, int depth):
    cdef int kind = read_ordered(source, 1, 0)
    cdef uint64_t word
    cdef Span data
    cdef list items
    if kind == K_STR or kind == K_BYTES:
        return read_string(source, kind, depth)
    if K_ZERO - 8 <= kind <= K_ZERO + 8:
        return read_number(source, kind - K_ZERO)
    if kind == K_TUPLE and depth < KEY_DEPTH:
        items = []
        while size_of(source[0]) and source.start[0] != K_END:
            items.append(read_key(source, depth + 1))
        read_span(source, 1, &data)
        return tuple(items)
    if kind == K_NONE:
        return None
    if kind == K_DATE:
        return unpack_date(read_ordered(source, 3, 0))
    if kind == K_NAIVE:
        word = read_ordered(source, 8, 0)
        read_span(source, 2, &data)
        return unpack_datetime(word, None)
    if kind == K_HUGE_POSITIVE or kind == K_HUGE_NEGATIVE:
        word = read_ordered(source, 4, 0)
        read_span(source, word if kind == K_HUGE_POSITIVE else word ^ <uint32_t>-1, &data)
        return int.from_bytes(to_bytes(data), "big", signed=True)
    if kind == K_NAN:
        return float("nan")
    if kind == K_INFINITY or kind == K_MINUS_INFINITY:
        return float("inf" if kind == K_INFINITY else "-inf")
    damaged("a key has no known type")


cdef object read_number(Span* source, int size):
    cdef int64_t doubled = read_ordered(source, abs(size), <uint64_t>-1 if size < 0 else 0)
    cdef uint64_t bits
    cdef double real = 0
    if not doubled & 1:
        return doubled >> 1
    bits = read_ordered(source, 8, 0)
    if size < 0:
        bits = ~bits
    memcpy(&real, &bits, 8)
    return real


cdef object read_string(Span* source, int kind, int depth):
    cdef Span data = source[0]
    cdef bint escaped = False
    if depth:
        data.end = data.start
        while data.end < source.end and data.end[0] != K_END:
            escaped |= data.end[0] == K_ESCAPE
            data.end += 1
    source.start = data.end
    if depth:
        read_ordered(source, 1, 0)
    if escaped:
        plain = to_bytes(data).replace(b"\1\1", b"\0").replace(b"\1\2", b"\1")
        data = span_of(plain)
    return to_text(data) if kind == K_STR else to_bytes(data)
