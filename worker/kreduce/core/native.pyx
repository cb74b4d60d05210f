# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, always_allow_keywords=False, binding=False
"""The compiled core. Its parts are one module, so that the C compiler can inline across them."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.datetime cimport (
    PyDate_Check, PyDate_CheckExact, PyDateTime_Check, PyDateTime_CheckExact,
    PyDateTime_DATE_GET_FOLD, PyDateTime_DATE_GET_HOUR, PyDateTime_DATE_GET_MICROSECOND,
    PyDateTime_DATE_GET_MINUTE, PyDateTime_DATE_GET_SECOND, PyDateTime_GET_DAY,
    PyDateTime_GET_MONTH, PyDateTime_GET_YEAR, date_new, datetime_new, datetime_tzinfo,
    import_datetime, timedelta_days, timedelta_microseconds, timedelta_seconds,
)
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_FromDouble
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport INFINITY, floor, isfinite, isinf, isnan, nextafter
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memchr, memcmp, memcpy, memmove, memset
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size)  # NULL with an error set
    object PyUnicode_DecodeUTF8(const char* data, Py_ssize_t size, const char* errors)
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 highest)
    bint PyGen_CheckExact(object thing)
    Py_ssize_t references "Py_REFCNT"(PyObject* thing)
    bint PyDict_Next(object mapping, Py_ssize_t* at, PyObject** key, PyObject** value)
    void PyErr_Clear()
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    int PyFrame_GetLasti(PyFrameObject* frame)
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)

cdef extern from "machine.h" nogil:
    ctypedef long long int128  # to Cython, just some integer

    ctypedef struct ArrowSchema:
        const char* format
        ArrowSchema** children
        ArrowSchema* dictionary

    ctypedef struct ArrowArray:
        int64_t length, null_count, offset, n_children
        const void** buffers
        ArrowArray** children

    double rough_seconds()
    uint64_t load_word(const uint8_t* at)
    void store_word(uint8_t* at, uint64_t word)
    uint64_t mix(uint64_t a, uint64_t b)
    void copy_bytes(uint8_t* to, const uint8_t* source, size_t size)
    void store_short_text(uint8_t* to, uint8_t tag, const uint8_t* text, size_t size)
    void prefer_huge_pages(void* start, size_t size)
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t word)
    int leading_zeros "__builtin_clzll"(uint64_t word)
    void prefetch "__builtin_prefetch"(const void* address)

import operator
import pickle
import reprlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from kreduce.core.errors import CellError, DamagedError, PairError, UnreadTagError
from kreduce.core.foreign import builtin_scalar
from kreduce.core.moved_classes import unpickle
from kreduce.core.nanoseconds import split_nanoseconds
from kreduce.api.graph import Tagged as tagged_class

import_datetime()
cdef object Tagged = tagged_class

include "buffer.pxi"
include "tally.pxi"
include "text.pxi"
include "values.pxi"
include "keys.pxi"
include "copies.pxi"
include "sinks.pxi"
include "routing.pxi"
include "relay.pxi"
include "cursors.pxi"
include "merge.pxi"
include "group.pxi"
include "sort.pxi"
include "calls.pxi"
include "tables.pxi"
include "widths.pxi"
