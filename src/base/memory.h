/* The one allocation path. Memory comes aligned to a cache line and, unless stated, zeroed. */
#pragma once

#include <mlcore/library.h>
#include <stdbool.h>
#include <stddef.h>

enum { MLC_CACHE_LINE = 64 };

/* NULL if there is no room or count * size overflows. Freed with mlc_free. */
void *mlc_allocate(size_t count, size_t size);

/* Moves the first `kept` bytes to a new allocation. On NULL the old one is untouched. */
void *mlc_reallocate(void *memory, size_t kept, size_t count, size_t size);

/* Asks for these bytes to be brought into the cache. */
static inline void mlc_prefetch(const void *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += MLC_CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
    if (bytes)
        __builtin_prefetch((const char *)start + bytes - 1);
}

/* Allocations that end together. Start from {0}, take what is needed, then test `failed` once. */
typedef struct {
    void *newest;
    bool failed;
} mlc_arena;

void *mlc_take(mlc_arena *arena, size_t count, size_t size);
void *mlc_take_copy(mlc_arena *arena, const void *source, size_t count, size_t size);
char *mlc_take_text(mlc_arena *arena, const char *text);

/* For an array of which little may be used, and which would cost time in proportion to clear. */
void *mlc_take_uncleared(mlc_arena *arena, size_t count, size_t size);

/* Takes over memory from mlc_allocate. */
void mlc_arena_adopt(mlc_arena *arena, void *memory);

/* Frees everything taken, and leaves the arena ready for use. */
void mlc_arena_free(mlc_arena *arena);
