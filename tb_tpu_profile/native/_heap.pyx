"""Settings of the C library's allocator. It imports nothing."""

cdef extern from *:
    """
    #include <stdlib.h>
    #ifdef __GLIBC__
    #include <malloc.h>
    #include <stdint.h>
    #include <sys/mman.h>
    #include <unistd.h>
    static void tune(void) {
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
    #else
    static void tune(void) {}
    static void trim(void) {}
    #endif
    """
    void tune()
    void trim() nogil


def reuse_freed_memory():
    tune()


def return_freed_memory():
    with nogil:
        trim()
