# A task that writes to several places: its plain pairs to some sinks, and each tag's to others.

@cython.final
cdef class Router(Sink):
    """With `strict`, a tag that has no sinks is an error. `on_unread` hears of a plain pair once."""

    cdef list plain, sinks
    cdef dict tagged
    cdef bint strict
    cdef object on_unread

    def __init__(self, list plain not None, dict tagged not None, on_unread=None, bint strict=True):
        self.plain, self.tagged, self.strict = plain, tagged, strict
        self.on_unread = None if plain else on_unread
        self.sinks = plain + [sink for sinks in tagged.values() for sink in sinks]
        if not all([isinstance(sink, Sink) for sink in self.sinks]):
            raise TypeError("a Router takes sinks")

    cdef int put(self, object key, object value) except -1:
        if self.on_unread is not None:
            self.on_unread()
            self.on_unread = None
        return self.put_in(self.plain, key, value)

    cdef int put_tagged(self, object tag, object key, object value) except -1:
        sinks = self.tagged.get(tag) if isinstance(tag, str) else None
        if sinks is None:
            return Sink.put_tagged(self, tag, key, value) if self.strict else 0
        return self.put_in(sinks, key, value)

    cdef inline int put_in(self, list sinks, object key, object value) except -1:
        for sink in sinks:
            (<Sink>sink).holding = self.holding
            (<Sink>sink).put(key, value)
        return 0

    cdef int settle(self) except -1:
        for sink in self.sinks:
            (<Sink>sink).holding = False
            (<Sink>sink).settle()
        return 0

    cdef int end_call(self) except -1:
        for sink in self.sinks:
            (<Sink>sink).end_call()
        return 0

    cdef int mark(self) except -1:
        for sink in self.sinks:
            (<Sink>sink).mark()
        return 0

    cdef int rewind(self) except -1:
        for sink in self.sinks:
            (<Sink>sink).rewind()
        return 0
