/* The one allocation path. It stands on calloc, whose large blocks cost nothing until touched. */
#include "base/memory.h"

#include "base/size.h"

#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#endif

/* Lies just before the aligned memory. */
typedef struct {
    void *block; /* as the system gave it */
    void *older; /* the arena's previous allocation */
} header;

/* Beyond any machine's memory, so larger requests are refused without asking the system. */
static const uint64_t largest = UINT64_C(1) << 46;

/* Blocks up to this size are not worth leaving uncleared. */
enum { SMALL_BLOCK = 4096 };

static header *header_of(void *memory) {
    return (header *)memory - 1;
}

static void *allocate(size_t count, size_t size, bool clear) {
    const size_t bytes = mlc_product(count, size);
    if (bytes > largest || bytes > PTRDIFF_MAX)
        return NULL;
    /* Whole lines, so that two threads' buffers never share one. */
    const size_t whole = mlc_round_up(bytes, MLC_CACHE_LINE) + sizeof(header) + MLC_CACHE_LINE;
    char *block = clear || whole <= SMALL_BLOCK ? calloc(1, whole) : malloc(whole);
    if (!block)
        return NULL;
    char *memory = block + sizeof(header);
    memory += -(uintptr_t)memory % MLC_CACHE_LINE;
    header_of(memory)->block = block;
    ASAN_POISON_MEMORY_REGION(memory + bytes, (size_t)(block + whole - memory) - bytes);
    return memory;
}

void *mlc_allocate(size_t count, size_t size) {
    return allocate(count, size, true);
}

void *mlc_reallocate(void *memory, size_t kept, size_t count, size_t size) {
    void *moved = mlc_allocate(count, size);
    if (moved && memory) {
        memcpy(moved, memory, kept);
        mlc_free(memory);
    }
    return moved;
}

void mlc_free(void *memory) {
    if (memory)
        free(header_of(memory)->block);
}

void mlc_arena_adopt(mlc_arena *arena, void *memory) {
    header_of(memory)->older = arena->newest;
    arena->newest = memory;
}

static void *take(mlc_arena *arena, size_t count, size_t size, bool clear) {
    void *memory = arena->failed ? NULL : allocate(count, size, clear);
    if (!memory) {
        arena->failed = true;
        return NULL;
    }
    mlc_arena_adopt(arena, memory);
    return memory;
}

void *mlc_take(mlc_arena *arena, size_t count, size_t size) {
    return take(arena, count, size, true);
}

void *mlc_take_uncleared(mlc_arena *arena, size_t count, size_t size) {
    return take(arena, count, size, false);
}

void *mlc_take_copy(mlc_arena *arena, const void *source, size_t count, size_t size) {
    void *copy = mlc_take(arena, count, size);
    if (copy && count)
        memcpy(copy, source, count * size);
    return copy;
}

char *mlc_take_text(mlc_arena *arena, const char *text) {
    return mlc_take_copy(arena, text, strlen(text) + 1, 1);
}

void mlc_arena_free(mlc_arena *arena) {
    for (void *memory = arena->newest, *older; memory; memory = older) {
        older = header_of(memory)->older;
        mlc_free(memory);
    }
    *arena = (mlc_arena){0};
}
