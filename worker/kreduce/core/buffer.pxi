# Growing byte buffers, and spans of bytes that are read with every length checked.

cdef enum:
    HUGE_PAGE = 2 << 20
    LONGEST_VARINT = 10
    MAPPED = 512 << 10  # larger buffers are mapped, so that freeing them lowers the resident size

cdef size_t MAX_BUFFER = 0xFFFF0000  # offsets into a buffer have 32 bits


cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity


cdef struct Span:
    const uint8_t* start
    const uint8_t* end


cdef inline uint8_t* room(Buffer* buffer, size_t size) except NULL:
    """Where the next `size` bytes may be written. Pointers into the buffer are void after this."""
    if buffer.size + size >= buffer.capacity:
        grow(buffer, buffer.size + size + 1)
    return buffer.data + buffer.size


cdef int grow(Buffer* buffer, size_t needed) except -1:
    cdef size_t capacity = max(2 * needed, <size_t>256), moved = 0, step
    cdef uint8_t* data
    if needed > MAX_BUFFER:
        raise PairError("pairs of more than 4 GB at once: split the record or value")
    if capacity <= MAPPED:
        data = <uint8_t*>realloc(buffer.data, capacity)
        if data == NULL:
            raise MemoryError
    else:
        # Pages cost nothing until they are touched, so take many and move seldom.
        capacity = min(max(8 * buffer.capacity, capacity), MAX_BUFFER)
        capacity = (capacity // HUGE_PAGE + 2) * HUGE_PAGE
        data = <uint8_t*>mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
        if data == MAP_FAILED:
            raise MemoryError
        prefer_huge_pages(data, capacity)
        if buffer.capacity <= MAPPED:
            copy_bytes(data, buffer.data, buffer.size)
            free(buffer.data)
        else:
            while moved < buffer.capacity:  # piece by piece, so that it never exists twice
                if moved < buffer.size:
                    step = min(<size_t>HUGE_PAGE, buffer.size - moved)
                    memcpy(data + moved, buffer.data + moved, step)
                munmap(buffer.data + moved, HUGE_PAGE)
                moved += HUGE_PAGE
    buffer.data = data
    buffer.capacity = capacity
    return 0


cdef void release(Buffer* buffer) noexcept:
    if buffer.capacity > MAPPED:
        munmap(buffer.data, buffer.capacity)
    else:
        free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)


cdef inline Buffer take(Buffer* buffer) noexcept:
    """Moves the memory to a new owner."""
    cdef Buffer taken = buffer[0]
    buffer[0] = Buffer(NULL, 0, 0)
    return taken


cdef inline int append(Buffer* buffer, const uint8_t* data, size_t size) except -1:
    copy_bytes(room(buffer, size), data, size)
    buffer.size += size
    return 0


cdef inline int append_span(Buffer* buffer, Span span) except -1:
    return append(buffer, span.start, size_of(span))


cdef inline int append_byte(Buffer* buffer, uint8_t byte) except -1:
    room(buffer, 1)[0] = byte
    buffer.size += 1
    return 0


cdef inline size_t store_varint(uint8_t* at, uint64_t number) noexcept:
    """Seven bits a byte, lowest first. Returns how many bytes."""
    cdef size_t size = 0
    while number >= 0x80:
        at[size] = <uint8_t>(number | 0x80)
        number >>= 7
        size += 1
    at[size] = <uint8_t>number
    return size + 1


cdef inline int append_varint(Buffer* buffer, uint64_t number) except -1:
    cdef size_t size = store_varint(room(buffer, LONGEST_VARINT), number)
    buffer.size += size
    return 0


cdef inline size_t size_of(Span span) noexcept:
    return span.end - span.start


cdef inline Span span_at(const uint8_t* start, size_t size) noexcept:
    return Span(start, start + size)


cdef inline Span span_of(bytes data) noexcept:
    return span_at(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline Span contents(Buffer* buffer) noexcept:
    return span_at(buffer.data, buffer.size)


cdef inline bytes to_bytes(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.start, size_of(span))


cdef inline bint same(Span a, Span b) noexcept:
    cdef size_t size = size_of(a)
    return size == size_of(b) and (size == 0 or memcmp(a.start, b.start, size) == 0)


cdef inline int compare(Span a, Span b) noexcept:
    cdef size_t shared = min(size_of(a), size_of(b))
    cdef int order = memcmp(a.start, b.start, shared) if shared else 0
    return order or (size_of(a) > shared) - (size_of(b) > shared)


cdef int damaged(str what) except -1:
    raise DamagedError(what)


cdef inline int read_varint(Span* source, uint64_t* number) except -1:
    cdef int shift = 0
    cdef uint8_t byte
    number[0] = 0
    while source.start < source.end and shift < 64:
        byte = source.start[0]
        source.start += 1
        number[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return 0
        shift += 7
    return damaged("a length is cut short")


cdef inline int read_span(Span* source, uint64_t size, Span* part) except -1:
    if size > size_of(source[0]):
        damaged("a length points past the end")
        return -1
    part[0] = span_at(source.start, size)
    source.start += size
    return 0
