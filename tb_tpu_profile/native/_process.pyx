"""The C library's allocator and loader. It imports nothing."""

cdef extern from *:
    """
    #include <stdlib.h>
    #ifdef __GLIBC__
    #include <dlfcn.h>
    #include <malloc.h>
    #include <stdint.h>
    #include <sys/mman.h>
    #include <unistd.h>

    /* Python keeps its small objects in arenas. It may unmap these as it would its own. */
    static PyObjectArenaAllocator usual;
    static uintptr_t next_arena, arenas_end;
    static void* new_arena(void* context, size_t size) {
        if (size % getpagesize() || size > arenas_end - next_arena) return usual.alloc(context, size);
        next_arena += size;
        return (void*)(next_arena - size);
    }
    static void tune_arenas(void) {
        size_t size = 32 << 20, huge_page = 2 << 20;
        if (arenas_end) return;
        void* room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room == MAP_FAILED) return;
        madvise(room, size, MADV_HUGEPAGE);
        next_arena = ((uintptr_t)room + huge_page - 1) & ~(huge_page - 1);
        arenas_end = (uintptr_t)room + size;
        PyObject_GetArenaAllocator(&usual);
        PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual.ctx, new_arena, usual.free});
    }

    static void tune(void) {
        tune_arenas();
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
        mallopt(M_TRIM_THRESHOLD, 256 << 20);
        /* The heap grows once by what a large answer needs. Only what is used takes memory. */
        uintptr_t start = (uintptr_t)sbrk(0) & ~(uintptr_t)(getpagesize() - 1);
        mallopt(M_TOP_PAD, 224 << 20);
        void* volatile first = malloc(16 << 20);
        free(first);
        mallopt(M_TOP_PAD, 128 << 10);
        madvise((void*)start, (uintptr_t)sbrk(0) - start, MADV_HUGEPAGE);
    }
    static void trim(void) { malloc_trim(0); }
    static void load(const char* path) { if (!dlopen(path, RTLD_LAZY)) dlerror(); }
    #else
    static void load(const char* path) {}
    static void tune(void) {}
    static void trim(void) {}
    #endif
    """
    void tune()
    void trim() nogil
    void load(const char* path) nogil


def reuse_freed_memory():
    tune()


def return_freed_memory():
    with nogil:
        trim()


def load_library(bytes path not None):
    cdef const char* name = path
    with nogil:
        load(name)
