/* The head of the kind gaussian. With u = x - centre, the term of a logit that depends on the row
 * is u weights for a shared covariance, and -|u whitening - whitened mean|^2 / 2 for separate ones.
 * Taking the centre off first keeps the products exact far from the origin. */
#include "kernels/blas.h"
#include "layers/generative.h"

/* The most values in all covariances together. */
enum { MOST_VALUES = 1 << 28 };

/* How far ahead x is fetched, so that memory is busy during the products too. */
enum { BYTES_AHEAD = 8192 };

static bool is_shared(const mlc_layer *layer) {
    return ((const mlc_gaussian_settings *)&layer->settings)->covariance == MLC_SHARED;
}

/* The columns of a triangle in one product. Narrow panels skip more of its zeros. */
static size_t panel_width(void) {
    return mlc_blas_is_unpacked() ? 256 / sizeof(real) : 128;
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t classes,
                       mlc_error *error) {
    const size_t columns = layers[0].shape.size, count = is_shared(layer) ? 1 : classes;
    if (mlc_product(count * columns, columns) > MOST_VALUES)
        return MLC_FAIL(error, MLC_ERROR_MEMORY,
                        "the covariances would hold %zu x %zu x %zu values, and the limit is %d; "
                        "naive_bayes needs none",
                        count, columns, columns, MOST_VALUES);
    MLC_TRY(mlc_generative_plan(layer, columns, classes, error));
    mlc_tensor *tensors = layer->tensors;
    tensors[MLC_MEANS] = mlc_derived(mlc_tensor_table("means", classes, columns));
    tensors[MLC_VARIANCES] = mlc_derived(mlc_tensor_table("covariances", count * columns, columns));
    tensors[MLC_CENTRE] = mlc_derived(mlc_tensor_vector("centre", MLC_STATE, columns, 0));
    layer->tensor_count = MLC_CENTRE + 1;
    if (is_shared(layer))
        return MLC_OK;

    tensors[MLC_FACTORS] = mlc_derived(mlc_tensor_table("whitening", classes * columns, columns));
    tensors[MLC_WHITENED_MEANS] = mlc_derived(mlc_tensor_table("whitened_means", classes, columns));
    layer->tensor_count++;
    layer->scratch_width =
        mlc_round_up(columns, MLC_PAD) + mlc_min(mlc_round_up(columns, MLC_PAD), panel_width());
    layer->cost = classes * columns * (columns + MLC_PAD) / 2;
    return MLC_OK;
}

/* y[i] -= |z[i] - mean|^2 / 2, over `width` columns that are whole vectors. */
static void subtract_squares(mlc_block y, mlc_block z, const real *mean, size_t rows,
                             size_t width) {
    for (size_t i = 0; i < rows; i++) {
        vec sum = {0};
        for (size_t j = 0; j < width; j += LANES) {
            const vec gap = vec_load(block_at(z, i, j), LANES) - vec_load(mean + j, LANES);
            sum = vec_fma(gap, gap, sum);
        }
        *block_at(y, i, 0) -= vec_sum(sum) / 2;
    }
}

/* The products go beside u, in the same rows of scratch. */
static void apply_whitenings(const mlc_layer *layer, const mlc_pass *pass, mlc_block y, mlc_block u,
                             size_t rows) {
    const size_t columns = layer->tensors[MLC_FACTORS].columns, panel = panel_width();
    const size_t stride = layer->tensors[MLC_FACTORS].padded_columns;
    const mlc_block z = {block_at(u, 0, stride), u.stride};
    for (size_t k = 0; k < layer->shape.size; k++)
        for (size_t j = 0; j < columns; j += panel) {
            const size_t end = mlc_min(j + panel, columns);
            const size_t width = mlc_round_up(end - j, 64 / sizeof(real));
            const mlc_block triangle = {tensor_row(layer, pass, MLC_FACTORS, k * columns) + j,
                                        stride};
            if (rows > 1) {
                mlc_gemm(&(mlc_gemm_call){REAL_PRECISION, MLC_AB, rows, width, end, 1, u, triangle,
                                          z, false});
            } else {
                memset(z.data, 0, width * sizeof(real));
                mlc_add_product(MLC_AB, 1, width, end, u, triangle, z);
            }
            subtract_squares((mlc_block){block_at(y, 0, k), y.stride}, z,
                             tensor_row(layer, pass, MLC_WHITENED_MEANS, k) + j, rows, width);
        }
}

static void subtract_centre(const mlc_layer *layer, const mlc_pass *pass, mlc_block u,
                            mlc_region region) {
    const size_t first = region.columns.begin, width = region.columns.end - first;
    const real *centre = tensor_row(layer, pass, MLC_CENTRE, 0) + first;
    const mlc_block x = pass->nodes[0].value;
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t j = 0; j < width; j += LANES) {
            const real *values = block_at(x, i, first + j);
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address need not lie within x */
            __builtin_prefetch((const void *)((uintptr_t)values + BYTES_AHEAD), 0, 2);
            vec_store(block_at(u, i - region.rows.begin, j), LANES,
                      vec_load(values, width - j) - vec_load(centre + j, LANES));
        }
}

/* Strips of rows stay in cache, unless they are so wide that reading the triangles for each strip
 * would cost more. */
static void subtract_distances(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const mlc_node *node = mlc_node_of(layer, pass);
    const size_t columns = layer->tensors[MLC_CENTRE].columns, step = columns <= 256 ? 64 : 256;
    const mlc_block u = mlc_block_from(node->scratch, rows.begin, REAL_PRECISION);
    for (size_t i = rows.begin; i < rows.end; i += step) {
        const size_t count = mlc_min(step, rows.end - i);
        subtract_centre(layer, pass, u, (mlc_region){{i, i + count}, {0, columns}});
        apply_whitenings(layer, pass, mlc_block_from(node->value, i, REAL_PRECISION), u, count);
    }
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    mlc_generative_start(layer, pass, region.rows);
    if (is_shared(layer))
        mlc_generative_multiply(layer, pass, region.rows, subtract_centre);
    else
        subtract_distances(layer, pass, region.rows);
    mlc_generative_add_priors(layer, pass, region.rows);
}

static bool is_affine(const mlc_layer *layer, const void *values) {
    const mlc_tensor *centre = &layer->tensors[MLC_CENTRE];
    const real *first = (const real *)values + centre->offset;
    return is_shared(layer) && MLC_VARIANT(mlc_loops).sum_magnitudes(first, centre->columns) == 0;
}

const mlc_layer_type MLC_VARIANT(mlc_layer_discriminants) = {
    .component = {.name = "discriminants"},
    .plan = plan,
    .forward = forward,
    .is_affine = is_affine,
    .add_offsets = mlc_generative_add_turned_priors,
};
