/* A preloaded library that logs which files and variables a process and its children use.
 *
 * It stands in for the C library's functions that take a path. Each wrapper logs the path with the
 * file's present state, and then calls the real function. __init__.py reads the log.
 *
 * Wrappers may run in a signal handler, after vfork, or while malloc starts up. So logging takes no
 * lock, allocates nothing and makes its own system calls.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define EXPORT __attribute__((visibility("default")))
#define LOG_VARIABLE "KREDUCE_OBSERVER="
#define PRELOAD_VARIABLE "LD_PRELOAD="
#define STARTED_VARIABLE "KREDUCE_STARTED="
#define SLOTS (1 << 16)

/* The same letters as Access in __init__.py. */
enum {
    READ = 'r', STAT = 's', LIST = 'l', IMPORT_LIST = 'i', RESOLVE = 'p', WRITE = 'w',
    CREATE = 'c', SYMLINK = 'k', VARIABLE = 'v', PROGRAM = 'x', UNSEEN = 'u',
};

/* The head of the log's file, which all observed processes map. Events follow it. */
struct head {
    int64_t unseen_programs; /* those that were started, and have not loaded this library */
    uint64_t period;         /* an event is logged once in each */
    uint64_t logged[SLOTS];  /* hashes of events. A collision only logs one again */
};

struct event {
    uint32_t kind, length; /* of the name, which follows */
    uint64_t mode, size, mtime, inode; /* all 0 if the file is missing */
};

extern char **environ;
static struct head *head;
static char log_entry[PATH_MAX], library[PATH_MAX];
static __thread int is_paused __attribute__((tls_model("initial-exec")));

static long system_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "the observer is written for x86-64 and AArch64"
#endif
}

#define CALL(name, a, b, c, d) system_call(SYS_##name, (long)(a), (long)(b), (long)(c), d, 0, 0)

static long with_errno(long result) {
    if (result >= 0 || result < -4095) return result;
    errno = -result;
    return -1;
}

static char *entry_of(char *const *variables, const char *start, size_t length) {
    for (; variables && *variables; variables++)
        if (!strncmp(*variables, start, length)) return *variables;
    return NULL;
}

/* Logging */

static int is_observing(void) { return head && !is_paused; }

static void count_unseen(int change) {
    if (is_observing()) __atomic_add_fetch(&head->unseen_programs, change, __ATOMIC_SEQ_CST);
}

static uint64_t hashed(uint64_t hash, const void *data, size_t size) {
    for (const unsigned char *at = data; size--; at++) hash = (hash ^ *at) * 0x100000001b3;
    return hash;
}

static void log_event(int kind, const char *name, const struct stat *state) {
    struct event event = {kind, strlen(name)};
    if (state) event.mode = state->st_mode;
    if (state && kind != WRITE && kind != CREATE) { /* or each line of a log would be an event */
        event.size = state->st_size, event.inode = state->st_ino;
        event.mtime = state->st_mtim.tv_sec * 1000000000ULL + state->st_mtim.tv_nsec;
    }
    uint64_t hash = hashed(0xcbf29ce484222325 + head->period, &event, sizeof event);
    hash = hashed(hash, name, event.length);
    uint64_t *slot = &head->logged[(hash >> 24) % SLOTS];
    if (__atomic_load_n(slot, __ATOMIC_RELAXED) == hash) return;
    /* It is opened each time, since programs close descriptors that they do not know. */
    const char *path = log_entry + strlen(LOG_VARIABLE);
    long file = CALL(openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC, 0);
    struct iovec parts[] = {{&event, sizeof event}, {(void *)name, event.length}};
    if (CALL(writev, file, parts, 2, 0) != (long)(sizeof event + event.length)) count_unseen(1);
    CALL(close, file, 0, 0, 0);
    __atomic_store_n(slot, hash, __ATOMIC_RELAXED);
}

/* Writes the path of a folder's descriptor, and returns its length. */
static long folder_path(int folder, char *path) {
    if (folder == AT_FDCWD) return CALL(getcwd, path, PATH_MAX, 0, 0) - 1;
    char link[32] = "/proc/self/fd/", *end = link + strlen(link);
    for (int rest = folder; rest > 9; rest /= 10) end++;
    do *end-- = '0' + folder % 10; while (folder /= 10);
    return CALL(readlinkat, AT_FDCWD, link, path, PATH_MAX);
}

/* Logs a use of `name`, which may be relative to the descriptor `folder`. A new link's target
 * follows its path, after the byte 1. */
static void note_with(int kind, int folder, long name, const char *target) {
    struct stat state;
    char path[3 * PATH_MAX];
    if (!is_observing() || !name) return;
    long found = CALL(newfstatat, folder, name, &state, 0), length = 0;
    if (found == -EFAULT || found == -EBADF || found == -ENAMETOOLONG || !*(char *)name) return;
    if (*(char *)name != '/') {
        if ((length = folder_path(folder, path)) < 0) return;
        path[length++] = '/';
    }
    strcpy(path + length, (char *)name);
    if (target) strcat(strcat(path, "\1"), target);
    log_event(kind, path, found ? NULL : &state);
}

static void note(int kind, int folder, long name) { note_with(kind, folder, name, NULL); }

/* After a call that makes a file. If it failed, it has only shown what is there. */
static void note_creation(int has_failed, int folder, long name) {
    note(has_failed ? STAT : CREATE, folder, name);
}

static int creates(int flags) {
    return (flags & O_TRUNC) || ((flags & O_CREAT) && (flags & O_EXCL));
}

static void note_open(int folder, long name, int flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE || creates(flags)) return;
    if ((flags & O_ACCMODE) != O_WRONLY) note(READ, folder, name);
    if ((flags & O_ACCMODE) != O_RDONLY) note(WRITE, folder, name);
}

static int flags_of(long mode) {
    const char *letters = (char *)mode;
    int access = strchr(letters, '+') ? O_RDWR : *letters == 'r' ? O_RDONLY : O_WRONLY;
    return access | (*letters == 'w' ? O_TRUNC : 0);
}

static void note_unseen(const char *what) {
    if (is_observing()) log_event(UNSEEN, what, NULL);
}

/* How a listing counts: Python's import system lists folders of which it wants only the modules.
 * Only os.listdir and its like are asked, since to take the GIL elsewhere could deadlock. */
static int kind_of_listing(void *caller) {
#define PYTHON(name) ((void *(*)(void *, const char *))dlsym(RTLD_DEFAULT, #name))
    Dl_info python, own;
    if (!is_observing() || !PYTHON(PyFrame_GetCode) || !dladdr(PYTHON(PyFrame_GetCode), &python) ||
        !dladdr(caller, &own) || own.dli_fbase != python.dli_fbase ||
        !PYTHON(PyGILState_GetThisThreadState)(0, 0))
        return LIST;
    int kind = LIST;
    void *lock = PYTHON(PyGILState_Ensure)(0, 0), *frame = PYTHON(PyEval_GetFrame)(0, 0);
    if (frame) {
        void *code = PYTHON(PyFrame_GetCode)(frame, 0);
        void *file = PYTHON(PyObject_GetAttrString)(code, "co_filename");
        const char *text = file ? PYTHON(PyUnicode_AsUTF8)(file, 0) : NULL;
        if (!text) PYTHON(PyErr_Clear)(0, 0);
        else if (strstr(text, "<frozen importlib")) kind = IMPORT_LIST;
        else if (strstr(text, "importlib/metadata") || strstr(text, "importlib_metadata/"))
            kind = STAT; /* it looks for packages, and those count by their RECORD */
        PYTHON(Py_DecRef)(file, 0);
        PYTHON(Py_DecRef)(code, 0);
    }
    PYTHON(PyGILState_Release)(lock, 0);
    return kind;
}

/* Wrappers. On both machines, the first six integers or pointers are passed in the same way
 * whatever a function's signature is. */

typedef long (*function)(long, long, long, long, long, long);
#define DEFINE(name)                                                                   \
    EXPORT long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
    EXPORT long wrap_##name(long a, long b, long c, long d, long e, long f)

/* Some functions have several versions, of which dlsym gave the oldest before glibc 2.36. */
static function find_real(const char *name) {
#ifdef __GLIBC__
    static const char *const newest[][2] = {
        {"realpath", "GLIBC_2.3"}, {"posix_spawn", "GLIBC_2.15"}, {"nftw", "GLIBC_2.3.3"},
        {"glob", "GLIBC_2.27"},
    };
    for (size_t at = 0; at < sizeof newest / sizeof *newest; at++) {
        if (strncmp(name, newest[at][0], strlen(newest[at][0]))) continue;
        function found = dlvsym(RTLD_NEXT, name, newest[at][1]);
        if (found) return found;
    }
#endif
    return dlsym(RTLD_NEXT, name);
}

#define REAL(name) ({ static function real; real ? real : (real = find_real(#name)); })
#define BEFORE(name, noting) DEFINE(name) { noting; return REAL(name)(a, b, c, d, e, f); }
#define BEFORE_64(name, noting) BEFORE(name, noting) BEFORE(name##64, noting)
#define AROUND(name, before, after) \
    DEFINE(name) { before; long result = REAL(name)(a, b, c, d, e, f); after; return result; }
#define FAILED ((int)result < 0)
#define OPENING(name, folder, path, flags, has_failed) \
    AROUND(name, note_open(folder, path, flags),       \
           if (creates(flags)) note_creation(has_failed, folder, path))
#define OPENING_64(name, ...) OPENING(name, __VA_ARGS__) OPENING(name##64, __VA_ARGS__)

OPENING_64(open, AT_FDCWD, a, b, FAILED)
OPENING_64(openat, a, b, c, FAILED)
OPENING(__open_2, AT_FDCWD, a, b, FAILED)
OPENING(__open64_2, AT_FDCWD, a, b, FAILED)
OPENING(__openat_2, a, b, c, FAILED)
OPENING(__openat64_2, a, b, c, FAILED)
OPENING_64(creat, AT_FDCWD, a, O_TRUNC, FAILED)
OPENING_64(fopen, AT_FDCWD, a, flags_of(b), !result)
OPENING_64(freopen, AT_FDCWD, a, flags_of(b), !result)
BEFORE(posix_spawn_file_actions_addopen, note_open(AT_FDCWD, c, d))

BEFORE_64(stat, note(STAT, AT_FDCWD, a))
BEFORE_64(lstat, note(STAT, AT_FDCWD, a))
BEFORE_64(fstatat, note(STAT, a, b))
BEFORE(statx, note(STAT, a, b))
BEFORE(access, note(STAT, AT_FDCWD, a))
BEFORE(eaccess, note(STAT, AT_FDCWD, a))
BEFORE(euidaccess, note(STAT, AT_FDCWD, a))
BEFORE(faccessat, note(STAT, a, b))

/* Wheels are built for an old C library, whose names for stat a new one hides from dlsym. */
static long old_stat(int folder, long name, long state, int flags) {
    note(STAT, folder, name);
    return with_errno(CALL(newfstatat, folder, name, state, flags));
}
DEFINE(__xstat) { return old_stat(AT_FDCWD, b, c, 0); }
DEFINE(__xstat64) { return old_stat(AT_FDCWD, b, c, 0); }
DEFINE(__lxstat) { return old_stat(AT_FDCWD, b, c, AT_SYMLINK_NOFOLLOW); }
DEFINE(__lxstat64) { return old_stat(AT_FDCWD, b, c, AT_SYMLINK_NOFOLLOW); }
DEFINE(__fxstatat) { return old_stat(b, c, d, e); }
DEFINE(__fxstatat64) { return old_stat(b, c, d, e); }

BEFORE(readlink, note(RESOLVE, AT_FDCWD, a))
BEFORE(readlinkat, note(RESOLVE, a, b))
BEFORE(__readlink_chk, note(RESOLVE, AT_FDCWD, a))
BEFORE(realpath, note(RESOLVE, AT_FDCWD, a))
BEFORE(__realpath_chk, note(RESOLVE, AT_FDCWD, a))
BEFORE(canonicalize_file_name, note(RESOLVE, AT_FDCWD, a))
BEFORE(chdir, note(RESOLVE, AT_FDCWD, a))
BEFORE(getcwd, note(RESOLVE, AT_FDCWD, (long)"."))

BEFORE(opendir, note(kind_of_listing(__builtin_return_address(0)), AT_FDCWD, a))
BEFORE(fdopendir, note(LIST, a, (long)"."))
BEFORE(getdents64, note(LIST, a, (long)"."))
BEFORE_64(scandir, note(LIST, AT_FDCWD, a))
BEFORE_64(scandirat, note(LIST, a, b))
/* These walk folders inside the C library, where no wrapper is called. */
BEFORE_64(glob, note_unseen("glob(3)"))
BEFORE_64(ftw, note_unseen("ftw(3)"))
BEFORE_64(nftw, note_unseen("nftw(3)"))
BEFORE(fts_open, note_unseen("fts(3)"))
BEFORE(fts64_open, note_unseen("fts(3)"))

BEFORE(mkdir, note(WRITE, AT_FDCWD, a))
BEFORE(mkdirat, note(WRITE, a, b))
#define MOVING(name, from_folder, from, to_folder, to) \
    AROUND(name, note(READ, from_folder, from), note_creation(FAILED, to_folder, to))
MOVING(rename, AT_FDCWD, a, AT_FDCWD, b)
MOVING(renameat, a, b, c, d)
MOVING(renameat2, a, b, c, d)
MOVING(link, AT_FDCWD, a, AT_FDCWD, b)
MOVING(linkat, a, b, c, d)
AROUND(symlink, , if (!FAILED) note_with(SYMLINK, AT_FDCWD, b, (char *)a))
AROUND(symlinkat, , if (!FAILED) note_with(SYMLINK, b, c, (char *)a))

/* These choose the name themselves. */
#define TEMPORARY(name) AROUND(name, , note(CREATE, AT_FDCWD, a))
#define TEMPORARY_64(name) TEMPORARY(name) TEMPORARY(name##64)
TEMPORARY_64(mkstemp)
TEMPORARY_64(mkostemp)
TEMPORARY_64(mkstemps)
TEMPORARY_64(mkostemps)
TEMPORARY(mkdtemp)

/* Rust and libuv make some calls by their number. */
EXPORT long wrap_syscall(long, long, long, long, long, long, long) __asm__("syscall");
EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_statx || number == SYS_newfstatat) note(STAT, a, b);
    if (number == SYS_openat) note_open(a, b, c);
    if (number == SYS_getdents64) note(LIST, a, (long)".");
    if (number == SYS_execve || number == SYS_execveat) note_unseen("a program that syscall(2) starts");
#ifdef SYS_open
    if (number == SYS_open) note_open(AT_FDCWD, a, b);
    if (number == SYS_stat || number == SYS_lstat) note(STAT, AT_FDCWD, a);
#endif
#ifdef SYS_openat2
    if (number == SYS_openat2 && c) note_open(a, b, *(uint64_t *)c);
#endif
    return with_errno(system_call(number, a, b, c, d, e, f));
}

DEFINE(getenv) {
    const char *name = (char *)a;
    size_t length = strlen(name);
    if (is_observing()) log_event(VARIABLE, name, NULL);
    for (char **each = environ; each && *each; each++)
        if (!strncmp(*each, name, length) && (*each)[length] == '=') return (long)*each + length + 1;
    return 0;
}
DEFINE(secure_getenv) { return getauxval(AT_SECURE) ? 0 : wrap_getenv(a, 0, 0, 0, 0, 0); }

/* Starting programs */

static const char *last_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Logs each place at which a search of PATH looks for the program. */
static void note_program(const char *name, int searches) {
    const char *folders = entry_of(environ, "PATH=", 5);
    char path[2 * PATH_MAX];
    if (!searches || strchr(name, '/') || !folders) folders = "PATH=";
    for (folders += 4; *folders && strlen(name) < PATH_MAX;) {
        size_t length = strcspn(++folders, ":");
        if (length >= PATH_MAX) return;
        strcpy((char *)mempcpy(mempcpy(path, folders, length), "/", length > 0), name);
        note(READ, AT_FDCWD, (long)path);
        if (!CALL(faccessat, AT_FDCWD, path, 1, 0)) return;
        folders += length;
    }
}

/* Calls a function that starts a program, with variables that make the program load this library,
 * whichever the caller gave it. `arguments[place]` holds the variables. */
static long start(function real, long arguments[6], int place, const char *program) {
    char *const *given = (char **)arguments[place];
    const char *others = entry_of(given, PRELOAD_VARIABLE, strlen(PRELOAD_VARIABLE));
    size_t count = 0;
    while (given && given[count]) count++;
    char *variables[count + 4], **end = variables;
    char started[sizeof STARTED_VARIABLE + NAME_MAX] = STARTED_VARIABLE;
    strncat(started, last_name(program), NAME_MAX);
    char preload[sizeof PRELOAD_VARIABLE + (others ? strlen(others) : 0) + strlen(library) + 1];
    strcpy(preload, others ? others : PRELOAD_VARIABLE);
    if (!strstr(preload, library)) strcat(strcat(preload, others ? ":" : ""), library);
    for (size_t at = 0; at < count; at++)
        if (given[at] != others && strncmp(given[at], LOG_VARIABLE, strlen(LOG_VARIABLE)) &&
            strncmp(given[at], STARTED_VARIABLE, strlen(STARTED_VARIABLE)))
            *end++ = given[at];
    *end++ = preload;
    if (is_observing()) *end++ = log_entry, *end++ = started;
    *end = NULL;
    if (head) arguments[place] = (long)variables;
    count_unseen(1);
    int failure = real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                       arguments[5]);
    if (failure) count_unseen(-1);
    return failure;
}

#define STARTING(name, place, program, searches)                                      \
    DEFINE(name) {                                                                    \
        note_program((char *)program, searches);                                      \
        return start(REAL(name), (long[]){a, b, c, d, e, f}, place, (char *)program); \
    }
STARTING(execve, 2, a, 0)
STARTING(execvpe, 2, a, 1)
STARTING(execveat, 3, b, 0)
STARTING(fexecve, 2, "", 0)
STARTING(posix_spawn, 5, b, 0)
STARTING(posix_spawnp, 5, b, 1)
DEFINE(execv) { return wrap_execve(a, b, (long)environ, 0, 0, 0); }
DEFINE(execvp) { return wrap_execvpe(a, b, (long)environ, 0, 0, 0); }

#define LISTED(name, run, variables)                                      \
    EXPORT int wrap_##name(const char *, const char *, ...) __asm__(#name);   \
    EXPORT int wrap_##name(const char *path, const char *first, ...) {        \
        va_list rest;                                                         \
        size_t count = 1;                                                     \
        va_start(rest, first);                                                \
        while (va_arg(rest, char *)) count++;                                 \
        va_end(rest);                                                         \
        const char *words[count + 1];                                         \
        words[0] = first;                                                     \
        va_start(rest, first);                                                \
        for (size_t at = 1; at <= count; at++) words[at] = va_arg(rest, char *); \
        long own = (long)(variables);                                         \
        va_end(rest);                                                         \
        return run((long)path, (long)words, own, 0, 0, 0);                    \
    }
LISTED(execl, wrap_execve, environ)
LISTED(execlp, wrap_execvpe, environ)
LISTED(execle, wrap_execve, va_arg(rest, char **))

/* These start a shell with the process's own variables. */
BEFORE(system, count_unseen(1))
BEFORE(popen, count_unseen(1))

/* What __init__.py calls, and a program's start and end */

static int note_library(struct dl_phdr_info *loaded, size_t size, void *unused) {
    if (strchr(loaded->dlpi_name, '/')) note(READ, AT_FDCWD, (long)loaded->dlpi_name);
    return 0;
}

/* The dynamic linker opens libraries with no wrapper, so they are listed afterwards. */
EXPORT __attribute__((destructor)) void kreduce_note_libraries(void) {
    if (is_observing()) dl_iterate_phdr(note_library, NULL);
}

EXPORT void kreduce_note(int kind, const char *name) {
    if (kind == READ) note(READ, AT_FDCWD, (long)name);
    else if (is_observing()) log_event(kind, name, NULL);
}

/* Returns the calling thread's setting before. */
EXPORT int kreduce_pause(int pauses) {
    int before = is_paused;
    is_paused = pauses;
    return before;
}

/* Begins to observe, if the variables name a log. Returns whether it does. */
EXPORT int kreduce_observe(void) {
    const char *entry = entry_of(environ, LOG_VARIABLE, strlen(LOG_VARIABLE));
    const char *preload = entry_of(environ, PRELOAD_VARIABLE, strlen(PRELOAD_VARIABLE));
    const char *own = preload ? strstr(preload, "/proc/") : NULL;
    if (!entry || !own || strlen(entry) >= PATH_MAX || strlen(own) >= PATH_MAX) return 0;
    strcpy(log_entry, entry);
    memcpy(library, own, strcspn(own, ": "));
    long file = CALL(openat, AT_FDCWD, entry + strlen(LOG_VARIABLE), O_RDWR | O_CLOEXEC, 0);
    long page = system_call(SYS_mmap, 0, sizeof *head, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CALL(close, file, 0, 0, 0);
    if (page > 0) head = (struct head *)page;
    return page > 0;
}

static __attribute__((constructor)) void join(void) {
    char program[PATH_MAX] = "";
    if (!kreduce_observe()) return;
    /* If another program was started, that one has not loaded this library, and started this. */
    char *entry = entry_of(environ, STARTED_VARIABLE, strlen(STARTED_VARIABLE));
    char *started = entry ? entry + strlen(STARTED_VARIABLE) : "";
    if (!*started || !strcmp(started, last_name((char *)getauxval(AT_EXECFN)))) count_unseen(-1);
    if (entry) *started = 0;
    CALL(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    note(PROGRAM, AT_FDCWD, (long)program);
    kreduce_note_libraries();
}
