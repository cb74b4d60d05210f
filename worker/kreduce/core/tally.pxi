# A number that the loops raise, and that another process may read.

@cython.final
@cython.no_gc  # CPython crashes if the collector clears a memoryview whose buffer is still held
cdef class Tally:
    """The first 64 bits of a writable buffer. Given None, it counts for nobody."""

    cdef Py_buffer view
    cdef uint64_t* count
    cdef uint64_t unread

    def __cinit__(self, memory):
        self.count = &self.unread
        if memory is not None:
            PyObject_GetBuffer(memory, &self.view, PyBUF_WRITABLE)
            if self.view.len < 8:
                raise ValueError("a tally must have 64 bits")
            self.count = <uint64_t*>self.view.buf

    def __dealloc__(self):
        PyBuffer_Release(&self.view)
