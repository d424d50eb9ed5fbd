/* Dealing rows, or whole groups of them, into parts. */
#include "data/deal.h"

#include "base/size.h"

#include <math.h>

/* ---- Numbering ---- */

/* A hash table with linear probing, at most half full. A free slot has the number 0. */
typedef struct {
    int64_t label;
    size_t number; /* from 1 */
} slot;

static slot *find_slot(slot *slots, size_t capacity, int64_t label) {
    size_t at = (size_t)mlc_random_bits(&(mlc_random){(uint64_t)label}) & (capacity - 1);
    while (slots[at].number && slots[at].label != label)
        at = (at + 1) & (capacity - 1);
    return &slots[at];
}

static bool grow(slot **slots, size_t *capacity) {
    const size_t larger = mlc_max(4 * *capacity, 256);
    slot *moved = mlc_allocate(larger, sizeof *moved);
    if (!moved)
        return false;
    for (size_t i = 0; i < *capacity; i++)
        if ((*slots)[i].number)
            *find_slot(moved, larger, (*slots)[i].label) = (*slots)[i];
    mlc_free(*slots);
    *slots = moved;
    *capacity = larger;
    return true;
}

static mlc_status number(mlc_numbering *numbering, slot **slots, const mlc_array *vector,
                         const char *name, mlc_picks picks, mlc_error *error) {
    for (size_t i = 0, capacity = 0; i < picks.count; i++) {
        const size_t row = mlc_pick(picks, i);
        int64_t label;
        if (!mlc_array_get_label(vector, row, &label))
            return MLC_FAIL(error, MLC_ERROR_DATA, "%s is %g at row %zu; expected a whole number",
                            name, mlc_array_get(vector, row, 0), row);
        if (2 * numbering->count >= capacity && !grow(slots, &capacity))
            return MLC_OUT_OF_MEMORY(error, "the classes or groups");
        slot *found = find_slot(*slots, capacity, label);
        if (!found->number)
            *found = (slot){label, ++numbering->count};
        numbering->of[i] = found->number - 1;
    }
    return MLC_OK;
}

mlc_status mlc_number_rows(mlc_numbering *numbering, const mlc_array *vector, const char *name,
                           mlc_picks picks, mlc_arena *arena, mlc_error *error) {
    mlc_numbering self = {.of = mlc_take(arena, picks.count, sizeof(size_t))};
    if (!self.of)
        return MLC_OUT_OF_MEMORY(error, "the classes or groups");
    slot *slots = NULL;
    const mlc_status status = number(&self, &slots, vector, name, picks, error);
    mlc_free(slots);
    MLC_TRY(status);
    self.sizes = mlc_take(arena, self.count, sizeof(size_t));
    if (!self.sizes)
        return MLC_OUT_OF_MEMORY(error, "the classes or groups");
    for (size_t i = 0; i < picks.count; i++)
        self.sizes[self.of[i]]++;
    *numbering = self;
    return MLC_OK;
}

mlc_members mlc_members_of(mlc_numbering numbering, size_t rows, mlc_arena *arena) {
    const size_t count = mlc_max(numbering.count, 1);
    const mlc_members self = {mlc_take(arena, rows, sizeof(size_t)),
                              mlc_take(arena, count + 1, sizeof(size_t))};
    if (!self.list || !self.starts)
        return self;
    /* starts[n + 1] moves from the start of n to its end. */
    for (size_t n = 1; n < count; n++)
        self.starts[n + 1] = self.starts[n] + numbering.sizes[n - 1];
    for (size_t i = 0; i < rows; i++)
        self.list[self.starts[mlc_number_of(numbering, i) + 1]++] = i;
    return self;
}

/* ---- Rows ---- */

static size_t class_count(const mlc_dealing *dealing) {
    return mlc_max(dealing->classes.count, 1);
}

static size_t class_size(const mlc_dealing *dealing, size_t c) {
    return dealing->classes.of ? dealing->classes.sizes[c] : dealing->rows;
}

size_t mlc_quota_next(mlc_quota *quota, size_t size, size_t fewest, size_t most) {
    quota->seen += size;
    const double share = quota->share * (double)size,
                 owed = round(quota->share * (double)quota->seen) - (double)quota->taken;
    const size_t count =
        mlc_clamp((size_t)fmax(floor(share), fmin(owed, ceil(share))), fewest, most);
    quota->taken += count;
    return count;
}

static size_t draw_below(mlc_random *random, size_t count) {
    return (size_t)(mlc_random_uniform(random) * (double)count);
}

/* Like cards: each class is shuffled, and goes round the folds from where the last one stopped. */
static mlc_status deal_folds(size_t *part_of, const mlc_dealing *dealing, mlc_arena *arena,
                             mlc_error *error) {
    const mlc_members members = mlc_members_of(dealing->classes, dealing->rows, arena);
    if (arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the split");
    for (size_t c = 0; c < class_count(dealing); c++)
        mlc_shuffle(members.list + members.starts[c], class_size(dealing, c),
                    mlc_random_branch(dealing->random, c));
    mlc_random random = mlc_random_branch(dealing->random, class_count(dealing));
    size_t fold = dealing->classes.of ? draw_below(&random, dealing->parts) : 0;
    for (size_t i = 0; i < dealing->rows; i++) {
        part_of[members.list[i]] = fold;
        fold = fold + 1 < dealing->parts ? fold + 1 : 0;
    }
    return MLC_OK;
}

/* The rows of a class that are not dealt yet, and how many of them each part but the first wants.
 */
typedef struct {
    size_t left, wanted[MLC_MAX_SHARES];
} tally;

static void allot_to_every_part(tally *tallies, const mlc_dealing *dealing) {
    mlc_quota quotas[MLC_MAX_SHARES] = {0};
    for (size_t c = 0; c < class_count(dealing); c++)
        for (size_t part = dealing->parts - 1, left = tallies[c].left; part > 0 && left > 1;
             part--) {
            quotas[part].share = dealing->shares[part];
            left -= tallies[c].wanted[part] =
                mlc_quota_next(&quotas[part], tallies[c].left, 1, left > part ? left - part : 1);
        }
}

/* Systematic sampling: each part takes from the rows that are still free, class after class, at
 * equal steps from a random start. So all rows have the same chance. */
static void allot_fairly(tally *tallies, const mlc_dealing *dealing, mlc_random *random) {
    for (size_t part = dealing->parts - 1, free_rows = dealing->rows; part > 0; part--) {
        const size_t size = mlc_clamp((size_t)round(dealing->shares[part] * (double)dealing->rows),
                                      1, free_rows - part);
        uint64_t carry = draw_below(random, free_rows);
        for (size_t c = 0; c < class_count(dealing); c++) {
            size_t left = tallies[c].left;
            for (size_t later = part + 1; later < dealing->parts; later++)
                left -= tallies[c].wanted[later];
            carry += (uint64_t)size * left;
            tallies[c].wanted[part] = (size_t)(carry / free_rows);
            carry %= free_rows;
        }
        free_rows -= size;
    }
}

/* Selection sampling: a row goes to a part with the chance wanted / left. */
static mlc_status deal_shares(size_t *part_of, const mlc_dealing *dealing, mlc_arena *arena,
                              mlc_error *error) {
    tally *tallies = mlc_take(arena, class_count(dealing), sizeof *tallies);
    if (!tallies)
        return MLC_OUT_OF_MEMORY(error, "the split");
    for (size_t c = 0; c < class_count(dealing); c++)
        tallies[c].left = class_size(dealing, c);
    mlc_random random = dealing->random;
    if (dealing->classes.of && dealing->may_be_quantities)
        allot_fairly(tallies, dealing, &random);
    else
        allot_to_every_part(tallies, dealing);
    for (size_t i = 0; i < dealing->rows; i++) {
        tally *own = &tallies[mlc_number_of(dealing->classes, i)];
        size_t draw = draw_below(&random, own->left--), part = dealing->parts - 1;
        for (; part > 0 && draw >= own->wanted[part]; part--)
            draw -= own->wanted[part];
        own->wanted[part] -= part > 0;
        part_of[i] = part;
    }
    return MLC_OK;
}

/* ---- Groups ----
 * Large ones first, each goes where it adds least to the sum over parts p and classes c of
 * (rows of c in p / rows of c)^2 / share of p, which is least when every part has its share of
 * every class. But the last groups of a class are kept for the parts that still lack it. */

typedef struct {
    const mlc_dealing *dealing;
    mlc_members members;
    /* By class: */
    size_t *dealt;       /* [parts][classes] rows */
    size_t *groups_left; /* that hold some of it, and are not dealt yet */
    size_t *parts_with;  /* that hold some of it */
    size_t *in_hand;     /* the rows of the present group */
    size_t *hand;        /* [hand_size]: the classes of which it has any */
    size_t hand_size;
    size_t *loads; /* [parts] rows */
} table;

static void pick_up(table *self, size_t group) {
    while (self->hand_size)
        self->in_hand[self->hand[--self->hand_size]] = 0;
    for (size_t k = self->members.starts[group]; k < self->members.starts[group + 1]; k++) {
        const size_t c = mlc_number_of(self->dealing->classes, self->members.list[k]);
        if (!self->in_hand[c]++)
            self->hand[self->hand_size++] = c;
    }
}

typedef struct {
    size_t rescued; /* classes for which this may be the part's last chance */
    double cost;
} bid;

static bid bid_of(const table *self, size_t part) {
    const mlc_dealing *dealing = self->dealing;
    bid made = {0};
    for (size_t k = 0; k < self->hand_size; k++) {
        const size_t c = self->hand[k], has = self->dealt[part * class_count(dealing) + c];
        const double more = (double)self->in_hand[c], all = (double)class_size(dealing, c);
        made.rescued += !has && self->groups_left[c] + self->parts_with[c] <= dealing->parts;
        made.cost += (2 * (double)has + more) * more / (all * all);
    }
    made.cost /= dealing->shares ? dealing->shares[part] : 1;
    return made;
}

static size_t choose_part(const table *self, bool must_be_empty) {
    size_t best = SIZE_MAX;
    bid highest = {0};
    for (size_t part = 0; part < self->dealing->parts; part++) {
        if (must_be_empty && self->loads[part])
            continue;
        const bid made = bid_of(self, part);
        if (best == SIZE_MAX ||
            (made.rescued != highest.rescued ? made.rescued > highest.rescued
             : made.cost != highest.cost     ? made.cost < highest.cost
                                             : self->loads[part] < self->loads[best])) {
            best = part;
            highest = made;
        }
    }
    return best;
}

static void put_down(table *self, size_t *part_of, size_t group, size_t part) {
    for (size_t k = 0; k < self->hand_size; k++) {
        const size_t c = self->hand[k];
        size_t *has = &self->dealt[part * class_count(self->dealing) + c];
        self->parts_with[c] += !*has;
        self->groups_left[c]--;
        *has += self->in_hand[c];
    }
    for (size_t k = self->members.starts[group]; k < self->members.starts[group + 1]; k++)
        part_of[self->members.list[k]] = part;
    self->loads[part] += self->dealing->groups.sizes[group];
}

/* By size to within a factor of two, and otherwise at random. Check arena->failed afterwards. */
static const size_t *order_groups(const mlc_dealing *dealing, mlc_arena *arena) {
    enum { BITS = 64 };
    const size_t count = dealing->groups.count;
    size_t sizes[BITS] = {0};
    const mlc_numbering ranks = {mlc_take(arena, count, sizeof(size_t)), BITS, sizes};
    if (!ranks.of)
        return NULL;
    for (size_t group = 0; group < count; group++)
        sizes[ranks.of[group] = (size_t)__builtin_clzll(dealing->groups.sizes[group])]++;
    const mlc_members members = mlc_members_of(ranks, count, arena);
    for (size_t rank = 0; !arena->failed && rank < BITS; rank++)
        mlc_shuffle(members.list + members.starts[rank], sizes[rank],
                    mlc_random_branch(dealing->random, rank));
    return members.list;
}

static mlc_status deal_groups(size_t *part_of, const mlc_dealing *dealing, mlc_arena *arena,
                              mlc_error *error) {
    const size_t groups = dealing->groups.count, classes = class_count(dealing);
    table self = {.dealing = dealing,
                  .members = mlc_members_of(dealing->groups, dealing->rows, arena),
                  .dealt = mlc_take(arena, dealing->parts, classes * sizeof(size_t)),
                  .groups_left = mlc_take(arena, classes, sizeof(size_t)),
                  .parts_with = mlc_take(arena, classes, sizeof(size_t)),
                  .in_hand = mlc_take(arena, classes, sizeof(size_t)),
                  .hand = mlc_take(arena, classes, sizeof(size_t)),
                  .loads = mlc_take(arena, dealing->parts, sizeof(size_t))};
    const size_t *order = order_groups(dealing, arena);
    if (!order || arena->failed)
        return MLC_OUT_OF_MEMORY(error, "the split");
    for (size_t group = 0; group < groups; group++) {
        pick_up(&self, group);
        for (size_t k = 0; k < self.hand_size; k++)
            self.groups_left[self.hand[k]]++;
    }
    for (size_t k = 0, empty = dealing->parts; k < groups; k++) {
        pick_up(&self, order[k]);
        const size_t part = choose_part(&self, groups - k <= empty);
        empty -= !self.loads[part];
        put_down(&self, part_of, order[k], part);
    }
    return MLC_OK;
}

mlc_status mlc_deal(size_t *part_of, const mlc_dealing *dealing, mlc_error *error) {
    mlc_arena arena = {0};
    const mlc_status status = dealing->groups.of ? deal_groups(part_of, dealing, &arena, error)
                              : dealing->shares  ? deal_shares(part_of, dealing, &arena, error)
                                                 : deal_folds(part_of, dealing, &arena, error);
    mlc_arena_free(&arena);
    return status;
}
