/* Numbers labels in the order in which they come, through a hash table. */
#pragma once

#include "base/memory.h"
#include "base/size.h"

typedef struct {
    int64_t *labels; /* [count] */
    size_t count, capacity;
    uint32_t *slots; /* 1 + a label's place, or 0; at most half are taken */
    size_t bits;     /* there are 2^bits slots */
} mlc_label_table;

/* Check arena->failed afterwards. */
static inline mlc_label_table mlc_label_table_plan(size_t capacity, mlc_arena *arena) {
    size_t bits = 1;
    while ((size_t)1 << bits < 2 * capacity)
        bits++;
    return (mlc_label_table){mlc_take(arena, capacity, sizeof(int64_t)), 0, capacity,
                             mlc_take(arena, (size_t)1 << bits, sizeof(uint32_t)), bits};
}

/* The slot that holds `label`, or would. The multiplier is 2^64 over the golden ratio. */
static inline uint32_t *mlc_label_slot(const mlc_label_table *table, int64_t label) {
    size_t slot = (size_t)((uint64_t)label * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits));
    while (table->slots[slot] && table->labels[table->slots[slot] - 1] != label)
        slot = (slot + 1) & (((size_t)1 << table->bits) - 1);
    return &table->slots[slot];
}

/* The place of `label`, which is added if it is new; SIZE_MAX if there is no room for it. */
static inline size_t mlc_label_place(mlc_label_table *table, int64_t label) {
    uint32_t *slot = mlc_label_slot(table, label);
    if (!*slot && table->count < table->capacity) {
        table->labels[table->count++] = label;
        *slot = (uint32_t)table->count;
    }
    return (size_t)*slot - 1;
}
