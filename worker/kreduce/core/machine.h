/* The few things that Cython cannot say by itself. For gcc and clang, on 64-bit machines. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
#error "kreduce needs a little-endian 64-bit machine"
#endif

typedef __int128 int128;

/* The first fields of the two structs of Arrow's C data interface, whose layout is fixed. */
typedef struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
} ArrowSchema;

typedef struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children;
} ArrowArray;

/* Right to a few milliseconds, and cheap enough to read after every record. */
static inline double rough_seconds(void) {
    struct timespec now;
#ifdef CLOCK_MONOTONIC_COARSE
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

static inline void store_word(uint8_t *at, uint64_t word) { memcpy(at, &word, 8); }

/* Both halves of the 128-bit product, so that every input bit reaches every output bit. */
static inline uint64_t mix(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* memcpy, without the call for the few bytes that most keys and values have. */
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t size) {
    if (size > 16) {
        memcpy(to, from, size);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* Stores a tag, at most 15 bytes of a compact str, and zeros: 16 bytes in all. Words differ in
 * length at random, so a branch on it would often be mispredicted. It loads the 16 bytes that end
 * with the text instead, which is safe because the str's own header lies before the text. */
static inline void store_short_text(uint8_t *to, uint8_t tag, const uint8_t *text, size_t size) {
    __uint128_t bytes;
    memcpy(&bytes, text + size - 16, 16);
    bytes = (bytes >> 8 * (15 - size) & ~(__uint128_t)0xFF) | tag;
    store_word(to, (uint64_t)bytes);
    store_word(to + 8, (uint64_t)(bytes >> 64));
}

static inline void prefer_huge_pages(void *start, size_t size) {
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
}
