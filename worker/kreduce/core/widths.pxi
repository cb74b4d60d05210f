# Copies integers to another width, so that a column of small numbers takes little room in a file.
#
# A width is 1, 2, 4, 8 or 16 bytes. Every integer counts as signed, which keeps any bits as they are.
# One of 16 bytes is handled as two words, since Arrow does not align it as C would.

ctypedef fused Source:
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused Target:
    int8_t
    int16_t
    int32_t
    int64_t


def least_width(const int8_t[::1] integers, size_t width):
    """The least width that holds all of the integers, which now have this `width`."""
    cdef const void* start = &integers[0]
    cdef size_t count = integers.shape[0] // width
    cdef uint64_t bits = 0
    if width == 2:
        bits = used_bits(<const int16_t*>start, count)
    elif width == 4:
        bits = used_bits(<const int32_t*>start, count)
    elif width == 8:
        bits = used_bits(<const int64_t*>start, count)
    elif width == 16:
        bits = used_bits_of_pairs(<const int64_t*>start, count)
    return 1 if bits < 0x80 else 2 if bits < 0x8000 else 4 if not bits >> 31 else 8 << (bits >> 63)


def change_width(const int8_t[::1] integers, size_t width, int8_t[::1] out, size_t new_width):
    """Fills `out` with the same integers. A narrower width must hold them."""
    cdef size_t count = integers.shape[0] // width
    if width == new_width or count * new_width != <size_t>out.shape[0]:
        raise ValueError("the widths are equal, or do not fit the buffers")
    cdef const void* start = &integers[0]
    if width == 1:
        copy_from(<const int8_t*>start, 1, count, &out[0], new_width)
    elif width == 2:
        copy_from(<const int16_t*>start, 1, count, &out[0], new_width)
    elif width == 4:
        copy_from(<const int32_t*>start, 1, count, &out[0], new_width)
    else:
        copy_from(<const int64_t*>start, width // 8, count, &out[0], new_width)


cdef uint64_t used_bits(const Source* integers, size_t count) noexcept:
    """Those that differ from the sign's bit in any integer."""
    cdef uint64_t bits = 0
    cdef size_t i
    for i in range(count):
        bits |= integers[i] ^ -(integers[i] < 0)
    return bits


cdef uint64_t used_bits_of_pairs(const int64_t* words, size_t count) noexcept:
    """As `used_bits`. If any high word holds more than the sign, all bits are used."""
    cdef uint64_t bits = 0, high = 0
    cdef size_t i
    for i in range(count):
        bits |= words[2 * i] ^ words[2 * i] >> 63
        high |= words[2 * i + 1] ^ words[2 * i] >> 63
    return <uint64_t>-1 if high else bits


cdef void copy_from(const Source* source, size_t step, size_t count, void* out, size_t width) noexcept:
    cdef size_t i
    if width == 1:
        copy_to(source, step, count, <int8_t*>out)
    elif width == 2:
        copy_to(source, step, count, <int16_t*>out)
    elif width == 4:
        copy_to(source, step, count, <int32_t*>out)
    elif width == 8:
        copy_to(source, step, count, <int64_t*>out)
    elif width == 16:
        for i in range(count):
            (<int64_t*>out)[2 * i] = source[i]
            (<int64_t*>out)[2 * i + 1] = <int64_t>source[i] >> 63


cdef inline void copy_to(const Source* source, size_t step, size_t count, Target* out) noexcept:
    cdef size_t i
    for i in range(count):
        out[i] = <Target>source[step * i]
