/* A small network and rows for any layer, made from its descriptor, for the tests that walk the
 * list of layers. A layer whose options have the usual names needs nothing added here. */
#pragma once

#include "models/model.h"
#include "support.h"

enum { STYLES = 4, SPECIMEN_TOKENS = 41 };

typedef struct {
    const mlc_layer_type *type;
    size_t grid_rank, width; /* of the layer's input; for a layer on tokens, of its output */
    size_t style;            /* which of STYLES sets of options. The first has the least window. */
    const char *more;        /* options, or NULL */
} recipe;

typedef struct {
    char steps[400]; /* for model_of. They end with the layer. */
    int32_t rank;
    int64_t shape[3]; /* of a row */
    bool has_tokens;
} specimen;

static inline bool has_option(const mlc_layer_type *type, const char *name) {
    for (const mlc_option *option = type->component.options; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

static inline bool takes_flat_rows(const mlc_layer_type *type) {
    return !type->sees || (type->sees == MLC_ANY_GRID && !type->needs_grid);
}

static inline bool suits(const mlc_layer_type *type, size_t grid_rank) {
    return takes_flat_rows(type) ||
           (type->sees == MLC_ANY_GRID ? grid_rank > 0 : type->sees == grid_rank);
}

/* Steps from {0} through each layer, on each kind of row that it takes. */
static inline bool next_layer(recipe *how) {
    bool is_past = !how->type;
    for (const mlc_component *const *item = mlc_catalog_for(MLC_FLOAT64)->layers; *item; item++)
        for (size_t rank = 0; rank <= MLC_IMAGES; rank++) {
            const mlc_layer_type *type = (const mlc_layer_type *)*item;
            if (is_past && suits(type, rank)) {
                *how = (recipe){type, rank, 3, 0, NULL};
                return true;
            }
            is_past |= type == how->type && rank == how->grid_rank;
        }
    return false;
}

static inline void append_layer(specimen *self, recipe how) {
    static const char *const styled[][1 + STYLES] = {
        {"size", "2", "3", "3", "2"},
        {"stride", NULL, "1", "2", "3"},
        {"dilation", NULL, NULL, "2", NULL},
        {"padding", NULL, "same", "1", "same"},
        {"bias", NULL, NULL, "false", NULL},
        {"output", "last", "all", "last", "all"},
        {"bidirectional", NULL, "true", "true", NULL},
    };
    char *steps = self->steps;
    const size_t size = sizeof self->steps;
    mlc_append(steps, size, "%s %s %s", how.type->component.name,
               how.type->joins ? "from=first" : "", how.more ? how.more : "");
    if (self->has_tokens) {
        mlc_append(steps, size, " tokens=%d size=%zu", SPECIMEN_TOKENS, how.width);
        return;
    }
    if (has_option(how.type, "units") || has_option(how.type, "filters"))
        mlc_append(steps, size, " %s=%zu", has_option(how.type, "units") ? "units" : "filters",
                   how.width + 2);
    for (size_t k = 0; k < COUNT(styled); k++)
        if (styled[k][1 + how.style] && has_option(how.type, styled[k][0]))
            mlc_append(steps, size, " %s=%s", styled[k][0], styled[k][1 + how.style]);
}

/* What comes before the layer. In even styles one that needs a grid reads the input itself, whose
 * lines are not padded. Any other follows a pool, or the rows would be taken as flat. */
static inline void append_lead(specimen *self, recipe how) {
    if (!how.grid_rank)
        mlc_append(self->steps, sizeof self->steps,
                   "dense units=%zu name=first; dense units=%zu activation=tanh; ", how.width,
                   how.width);
    else if (takes_flat_rows(how.type))
        mlc_append(self->steps, sizeof self->steps,
                   "average_pool size=1 name=first; add from=input activation=tanh; ");
    else if (how.style % 2 && !self->has_tokens)
        mlc_append(self->steps, sizeof self->steps, "batch_norm name=first; ");
}

static inline specimen specimen_of(recipe how) {
    const int64_t width = (int64_t)how.width;
    const specimen forms[] = {{.rank = 1, .shape = {width + 1}},
                              {.rank = 2, .shape = {9, width}},
                              {.rank = 3, .shape = {5, 6, width}}};
    specimen self = forms[how.grid_rank];
    self.has_tokens = how.type->count_tokens;
    self.rank -= self.has_tokens;
    append_lead(&self, how);
    append_layer(&self, how);
    return self;
}

/* With a dense layer at the end, which takes its units from the targets if `units` is 0. */
static inline specimen with_head(specimen self, size_t units) {
    mlc_append(self.steps, sizeof self.steps, "; flatten; dense");
    if (units)
        mlc_append(self.steps, sizeof self.steps, " units=%zu", units);
    return self;
}

static inline size_t row_size(const specimen *self) {
    size_t size = 1;
    for (int32_t axis = 0; axis < self->rank; axis++)
        size *= (size_t)self->shape[axis];
    return size;
}

static inline mlc_array view_of(const specimen *self, const double *x, size_t rows) {
    return mlc_array_of(x, MLC_F64, self->rank + 1,
                        (int64_t[]){(int64_t)rows, self->shape[0], self->shape[1], self->shape[2]});
}

static inline mlc_array inputs_for(const specimen *self, size_t rows) {
    double *x = normals(rows * row_size(self));
    for (size_t i = 0; self->has_tokens && i < rows * row_size(self); i++)
        x[i] = (double)between(0, SPECIMEN_TOKENS - 1);
    return view_of(self, x, rows);
}

/* The targets are two columns of numbers. */
static inline mlc_dataset *rows_for(const specimen *self, size_t rows) {
    const mlc_array x = inputs_for(self, rows);
    return dataset_of(x, mlc_matrix_f64(normals(2 * rows), (int64_t)rows, 2));
}
