# Between Python's str and spans of bytes. Most text is ASCII, which needs no codec.

cdef enum:
    SHORT_TEXT = 16  # up to this size, calling the codec takes longer than its work


cdef inline object view_text(object text, Span* utf8):
    """Points at a str's UTF-8, and returns its owner. Lone surrogates are kept, and in order."""
    cdef Py_ssize_t size = 0
    cdef const char* data
    if PyUnicode_IS_COMPACT_ASCII(text):
        utf8[0] = span_at(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
        return text
    data = PyUnicode_AsUTF8AndSize(text, &size)
    if data != NULL:
        utf8[0] = span_at(<const uint8_t*>data, size)
        return text
    PyErr_Clear()
    owner = str.encode(text, "utf-8", "surrogatepass")
    utf8[0] = span_of(owner)
    return owner


cdef inline object to_text(Span utf8):
    cdef uint8_t bits = 0
    cdef size_t i
    if not 1 < size_of(utf8) <= SHORT_TEXT:  # the codec shares the strings of one character
        return decode_text(utf8)
    for i in range(size_of(utf8)):
        bits |= utf8.start[i]
    return ascii_text(utf8) if bits < 0x80 else decode_text(utf8)


cdef inline object ascii_text(Span characters):
    text = PyUnicode_New(size_of(characters), 0x7F)
    copy_bytes(<uint8_t*>PyUnicode_DATA(text), characters.start, size_of(characters))
    return text


cdef object decode_text(Span utf8):
    try:
        return PyUnicode_DecodeUTF8(<const char*>utf8.start, size_of(utf8), "surrogatepass")
    except UnicodeDecodeError:
        damaged("text is not UTF-8")


def split_lines(str text not None):
    """The lines of a text, without their LF. Faster than `split`, which tests each character."""
    cdef list lines = []
    cdef Span rest
    cdef const uint8_t* end
    if not PyUnicode_IS_COMPACT_ASCII(text):
        return text.removesuffix("\n").split("\n") if text else lines
    view_text(text, &rest)
    while rest.start < rest.end:
        end = <const uint8_t*>memchr(rest.start, c"\n", size_of(rest))
        end = rest.end if end == NULL else end
        lines.append(ascii_text(Span(rest.start, end)))
        rest.start = end + 1
    return lines
