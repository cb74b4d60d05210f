# Copies of values, for rows that wait as objects until there are enough to make columns.

cdef enum:
    COPY_DEPTH = 100
    OBJECT_SIZE = 64  # about what a small object takes, with the pointer to it


cdef class Copier:
    """Copies dicts, lists and tuples, and shares what is of an `immutable` type.

    Raises UnicodeEncodeError for a str that is not UTF-8, and RecursionError if nested too deep.
    """

    cdef frozenset immutable
    cdef public size_t size  # about the memory of all that it has copied

    def __init__(self, immutable):
        self.immutable = frozenset(immutable)

    def copy(self, value, int depth=0):
        return self.copy_value(value, depth)

    def copy_other(self, value, depth):
        """For subclasses: gets the values of all other types."""
        raise NotImplementedError

    cdef object copy_value(self, object value, int depth):
        cdef Span text
        kind = type(value)
        self.size += OBJECT_SIZE
        if kind is str:
            if view_text(value, &text) is not value:
                value.encode()
            self.size += size_of(text)
            return value
        if kind is int or kind is float or value is None or kind in self.immutable:
            return value
        if kind is bytes:
            self.size += PyBytes_GET_SIZE(value)
            return value
        if depth > COPY_DEPTH:
            raise RecursionError
        if kind is dict:
            return self.copy_dict(<dict>value, depth + 1)
        if kind is list or kind is tuple:
            items = [self.copy_value(item, depth + 1) for item in value]
            return items if kind is list else tuple(items)
        return self.copy_other(value, depth)

    cdef dict copy_dict(self, dict old, int depth):
        for name in old:
            if not (type(name) is str and PyUnicode_IS_COMPACT_ASCII(name)):
                return {self.copy_value(k, depth): self.copy_value(old[k], depth) for k in old}
        cdef dict copy = old.copy()  # much faster than filling a new one
        for name, item in old.items():
            new = self.copy_value(item, depth)
            if new is not item:
                copy[name] = new
        return copy
