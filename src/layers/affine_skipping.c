/* The product of rows that are full of zeros, as images and a rectifier's outputs are. A word marks
 * where each row has values, and only those meet their weights. All the rows pass over one tile of
 * the weights while it is in the first-level cache. */
#include "layers/affine.h"

/* A tile is as deep as a word has bits. STRIP vectors of sums are kept in registers. */
enum { DEPTH = 64, MOST_ROWS = 256, STRIP = VECTOR_BITS == 512 ? 4 : 8 };

/* Packing the weights costs about as much as multiplying PACKING_ROWS more rows. At least one row
 * in SAMPLE_STEP is searched for zeros, to see whether they are worth skipping. */
enum { PACKING_ROWS = 6, SAMPLE_STEP = 32 };
static const double densest = 0.65;

/* Some rows' share of the inputs, and the outputs of one panel. */
typedef struct {
    const uint64_t *marks;
    size_t rows;
    mlc_block x, w, start, y; /* y = start + x w */
    bool fetches;             /* the inputs for the next tile */
} tile;

VEC_INLINE uint64_t mark(const real *x, size_t count) {
    uint64_t marks = 0;
    UNROLL(8)
    for (size_t k = 0; k < count; k += LANES)
        marks |= (uint64_t)vec_nonzero_bits(vec_load(x + k, count - k)) << k;
    return marks;
}

VEC_INLINE uint64_t mark_up_to(const real *x, size_t left) {
    return left >= DEPTH ? mark(x, DEPTH) : mark(x, left);
}

/* Takes the first of the marked inputs. Sums past a panel's width go on in the next, `apart` reals
 * further. */
VEC_INLINE void add_input(vec *sums, const real *x, mlc_block w, size_t apart, uint64_t marks,
                          size_t vectors) {
    const size_t k = (unsigned)__builtin_ctzll(marks);
    const vec value = vec_all(x[k]);
    const real *weights = block_at(w, k, 0);
    __asm__("" : "+r"(weights)); /* or GCC keeps a pointer for each vector */
    UNROLL(16)
    for (size_t j = 0; j < vectors * LANES; j += LANES)
        sums[j / LANES] = vec_fma(value, vec_load(weights + j / PANEL * apart + j % PANEL, LANES),
                                  sums[j / LANES]);
}

/* Where registers allow, inputs take turns at two sets of sums, so that none waits for the last. */
VEC_INLINE void multiply_strip(tile job, size_t column, size_t vectors) {
    const mlc_block w = {block_at(job.w, 0, column), job.w.stride};
    for (size_t i = 0; i < job.rows; i++) {
        const real *x = block_at(job.x, i, 0);
        real *y = block_at(job.y, i, column);
        for (size_t k = 0; job.fetches && k < DEPTH; k += MLC_CACHE_LINE / sizeof(real))
            __builtin_prefetch(x + DEPTH + k, 0, 2);
        vec sums[STRIP], others[STRIP] = {0};
        for (size_t v = 0; v < vectors; v++)
            sums[v] = vec_load(block_at(job.start, i, column + v * LANES), LANES);
        for (uint64_t marks = job.marks[i]; marks; marks &= marks - 1) {
            add_input(sums, x, w, 0, marks, vectors);
            if (vectors > 4)
                continue;
            if (!(marks &= marks - 1))
                break;
            add_input(others, x, w, 0, marks, vectors);
        }
        for (size_t v = 0; v < vectors; v++)
            vec_store(y + v * LANES, LANES, vectors > 4 ? sums[v] : sums[v] + others[v]);
    }
}

/* Each call is compiled for its own number of vectors. */
VEC_INLINE void multiply_tile(tile job, size_t width) {
    for (size_t j = 0, vectors; j < width; j += vectors * LANES, job.fetches = false) {
        const size_t left = (width - j) / LANES;
        if (left >= STRIP)
            multiply_strip(job, j, vectors = STRIP);
        else if (left >= STRIP * 3 / 4)
            multiply_strip(job, j, vectors = STRIP * 3 / 4);
        else if (left >= STRIP / 2)
            multiply_strip(job, j, vectors = STRIP / 2);
        else
            multiply_strip(job, j, vectors = STRIP / 4);
    }
}

/* One row gains nothing from tiles, and waits for the second-level cache. With the widest vectors
 * it takes up to four whole panels side by side, so that its loops end less often. */
VEC_INLINE void multiply_row(real *y, const real *start, const real *x, const real *w,
                             size_t inputs, size_t panels) {
    const size_t vectors = panels * PANEL / LANES;
    vec sums[4 * PANEL / LANES];
    UNROLL(16)
    for (size_t v = 0; v < vectors; v++)
        sums[v] = vec_load(start + v * LANES, LANES);
    for (size_t k = 0; k < inputs; k += DEPTH)
        for (uint64_t marks = mark_up_to(x + k, inputs - k); marks; marks &= marks - 1)
            add_input(sums, x + k, (mlc_block){(real *)w + k * PANEL, PANEL}, inputs * PANEL, marks,
                      vectors);
    UNROLL(16)
    for (size_t v = 0; v < vectors; v++)
        vec_store(y + v * LANES, LANES, sums[v]);
}

/* Returns the first column that is left to do. */
static size_t begin_row(real *y, const real *start, const real *x, const real *w, size_t inputs,
                        mlc_range columns) {
    size_t j = columns.begin;
    for (size_t panels; j % PANEL == 0 && j + 2 * PANEL <= columns.end; j += panels * PANEL)
        if (j + 4 * PANEL <= columns.end)
            multiply_row(y + j, start + j, x, w + j * inputs, inputs, panels = 4);
        else
            multiply_row(y + j, start + j, x, w + j * inputs, inputs, panels = 2);
    return j;
}

void mlc_skipping_forward(mlc_block y, mlc_block x, size_t rows, const mlc_tensor *weights,
                          const real *values, const real *bias, mlc_range columns) {
    const size_t inputs = weights->rows;
    uint64_t marks[MOST_ROWS];
    if (rows == 1 && VECTOR_BITS == 512 && weights->panel == PANEL)
        columns.begin = begin_row(y.data, bias ? bias : y.data, x.data, values + weights->offset,
                                  inputs, columns);
    for (size_t first = 0; first < rows && columns.begin < columns.end; first += MOST_ROWS)
        for (size_t k = 0; k < inputs; k += DEPTH) {
            tile job = {marks,
                        mlc_min(MOST_ROWS, rows - first),
                        {block_at(x, first, k), x.stride},
                        .fetches = k + DEPTH < inputs};
            for (size_t i = 0; i < job.rows; i++)
                marks[i] = mark_up_to(block_at(job.x, i, 0), inputs - k);
            for (size_t j = columns.begin, width; j < columns.end; j += width) {
                const mlc_panel panel = mlc_tensor_panel(weights, j);
                const mlc_block w = {(real *)values + panel.offset, panel.width};
                width = mlc_min(columns.end, panel.first + panel.width) - j;
                job.w = (mlc_block){block_at(w, k, j - panel.first), w.stride};
                job.y = (mlc_block){block_at(y, first, j), y.stride};
                job.start = k || !bias ? job.y : (mlc_block){(real *)bias + j, 0};
                multiply_tile(job, width);
                job.fetches = false;
            }
        }
}

/* Skipping loads a vector of weights for each that it multiplies, and so has about three quarters
 * of GEMM's speed. But kernels that pack their operands need many rows to repay that. */
bool mlc_skipping_pays(mlc_block x, size_t rows, size_t inputs) {
    const size_t packing_rows = mlc_blas_is_unpacked() ? 0 : PACKING_ROWS;
    if (rows == 1 || rows <= packing_rows)
        return true;
    size_t seen = 0, values = 0;
    for (size_t i = 0; i < rows; i += mlc_min(1 + rows / 4, SAMPLE_STEP), seen += inputs)
        for (size_t k = 0; k < inputs; k += DEPTH)
            values += (size_t)__builtin_popcountll(mark_up_to(block_at(x, i, k), inputs - k));
    return (double)(values * rows) < densest * (double)(seen * (rows + packing_rows));
}
