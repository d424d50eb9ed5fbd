/* The head of the kind naive_bayes. The term of a logit that depends on the row is
 *
 *     gaussian       -|(x - mean) scale|^2 / 2
 *     bernoulli      [x > threshold] weights
 *     multinomial    x weights */
#include "layers/generative.h"

/* Rows that share each load of a class's means and scales; sparse entries decoded at a time. */
enum { TOGETHER = 4, CHUNK = 256 };

static const mlc_naive_bayes_settings *settings_of(const mlc_layer *layer) {
    return (const mlc_naive_bayes_settings *)&layer->settings;
}

static mlc_status plan(mlc_layer *layer, const mlc_layer *layers, size_t classes,
                       mlc_error *error) {
    const size_t columns = layers[0].shape.size;
    MLC_TRY(mlc_generative_plan(layer, columns, classes, error));
    if (settings_of(layer)->distribution != MLC_GAUSSIAN)
        return MLC_OK;
    mlc_tensor *tensors = layer->tensors;
    tensors[MLC_FACTORS] = mlc_derived(mlc_tensor_table("scales", classes, columns));
    tensors[MLC_MEANS] = mlc_derived(mlc_tensor_table("means", classes, columns));
    tensors[MLC_VARIANCES] = mlc_derived(mlc_tensor_table("variances", classes, columns));
    tensors[MLC_ZERO_TERMS] =
        mlc_derived(mlc_tensor_table("zero_terms", MLC_ZERO_TERM_COUNT, classes));
    layer->tensor_count = MLC_ZERO_TERMS + 1;
    layer->cost *= 3;
    return MLC_OK;
}

VEC_INLINE void score_together(const mlc_layer *layer, const mlc_pass *pass, size_t first,
                               size_t rows) {
    const mlc_block x = pass->nodes[0].value, y = mlc_node_of(layer, pass)->value;
    const size_t columns = layer->tensors[MLC_MEANS].columns;
    for (size_t k = 0; k < layer->shape.size; k++) {
        const real *means = tensor_row(layer, pass, MLC_MEANS, k);
        const real *scales = tensor_row(layer, pass, MLC_FACTORS, k);
        vec sums[TOGETHER] = {0};
        for (size_t j = 0; j < columns; j += LANES)
            for (size_t i = 0; i < rows; i++) {
                const vec value = vec_load(block_at(x, first + i, j), columns - j);
                const vec z = (value - vec_load(means + j, LANES)) * vec_load(scales + j, LANES);
                sums[i] = vec_fma(z, z, sums[i]);
            }
        for (size_t i = 0; i < rows; i++)
            *block_at(y, first + i, k) -= vec_sum(sums[i]) / 2;
    }
}

static void gaussian_dense(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    size_t i = rows.begin;
    for (; i + TOGETHER <= rows.end; i += TOGETHER)
        score_together(layer, pass, i, TOGETHER);
    for (; i < rows.end; i++)
        score_together(layer, pass, i, 1);
}

/* The squared distance from class k. That of the row's zeros is the sum over all columns less the
 * terms of its entries. Columns far from zero would drown the others in that difference, so they
 * are summed apart, and count for exactly nothing when the row has them all. */
static double sparse_distance(const mlc_layer *layer, const mlc_pass *pass, mlc_range entries,
                              size_t k) {
    const mlc_sparse x = *pass->sparse;
    const real *means = tensor_row(layer, pass, MLC_MEANS, k);
    const real *scales = tensor_row(layer, pass, MLC_FACTORS, k);
    double sum = 0, near = tensor_row(layer, pass, MLC_ZERO_TERMS, MLC_NEAR_SUM)[k];
    double far = tensor_row(layer, pass, MLC_ZERO_TERMS, MLC_FAR_SUM)[k];
    double far_count = tensor_row(layer, pass, MLC_ZERO_TERMS, MLC_FAR_COUNT)[k];
    for (size_t entry = entries.begin; entry < entries.end; entry++) {
        const size_t j = mlc_sparse_column(&x, entry);
        const double z = ((real)mlc_sparse_value(&x, entry) - means[j]) * scales[j];
        const double zero = (double)means[j] * scales[j], square = zero * zero;
        sum += z * z;
        if (square > MLC_FAR_SQUARE)
            far -= square, far_count--;
        else
            near -= square;
    }
    return sum + near + (far_count > 0 ? fmax(far, MLC_FAR_SQUARE) : 0);
}

static mlc_range entries_of(const mlc_pass *pass, size_t i) {
    return mlc_sparse_row(pass->sparse, mlc_pick(pass->picks, i));
}

static void gaussian_sparse(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const mlc_block y = mlc_node_of(layer, pass)->value;
    for (size_t k = 0; k < layer->shape.size; k++)
        for (size_t i = rows.begin; i < rows.end; i++)
            *block_at(y, i, k) -= (real)sparse_distance(layer, pass, entries_of(pass, i), k) / 2;
}

static void mark_presences(const mlc_layer *layer, const mlc_pass *pass, mlc_block tile,
                           mlc_region region) {
    const size_t first = region.columns.begin, width = region.columns.end - first;
    const real threshold = (real)settings_of(layer)->threshold;
    const mlc_block x = pass->nodes[0].value;
    for (size_t i = region.rows.begin; i < region.rows.end; i++)
        for (size_t j = 0; j < width; j += LANES) {
            const vec value = vec_load(block_at(x, i, first + j), width - j);
            vec_store(block_at(tile, i - region.rows.begin, j), LANES,
                      vec_select(value > threshold, vec_all(1), vec_all(0)));
        }
}

/* y += the rows of the weights that are listed. */
static void add_listed(real *y, const mlc_tensor *weights, const real *values, const size_t *listed,
                       size_t count) {
    const real *panel = values + weights->offset;
    for (size_t first = 0, width; first < weights->columns; first += width) {
        width = mlc_min(weights->panel, weights->padded_columns - first);
        if (width == 1) {
            real sum = 0;
            for (size_t n = 0; n < count; n++)
                sum += panel[listed[n]];
            y[first] += sum;
        }
        for (size_t k = 0; k + LANES <= width && first + k < weights->columns; k += LANES) {
            vec sum = {0};
            for (size_t n = 0; n < count; n++)
                sum += vec_load(panel + listed[n] * width + k, LANES);
            vec_add_to(y + first + k, LANES, sum);
        }
        panel += width * weights->depth;
    }
}

static void bernoulli_sparse(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows) {
    const mlc_sparse x = *pass->sparse;
    const real threshold = (real)settings_of(layer)->threshold;
    for (size_t i = rows.begin; i < rows.end; i++) {
        const mlc_range entries = entries_of(pass, i);
        for (size_t first = entries.begin; first < entries.end; first += CHUNK) {
            size_t listed[CHUNK], count = 0;
            for (size_t entry = first; entry < mlc_min(first + CHUNK, entries.end); entry++) {
                listed[count] = mlc_sparse_column(&x, entry);
                count += (real)mlc_sparse_value(&x, entry) > threshold ? 1 : 0;
            }
            add_listed(block_at(mlc_node_of(layer, pass)->value, i, 0),
                       &layer->tensors[MLC_FACTORS], pass->values, listed, count);
        }
    }
}

static void forward(const mlc_layer *layer, const mlc_pass *pass, mlc_region region) {
    const int distribution = settings_of(layer)->distribution;
    if (distribution == MLC_MULTINOMIAL) {
        mlc_affine_forward(layer, pass, mlc_node_of(layer, pass)->value, region);
    } else {
        mlc_generative_start(layer, pass, region.rows);
        if (distribution == MLC_GAUSSIAN)
            (pass->sparse ? gaussian_sparse : gaussian_dense)(layer, pass, region.rows);
        else if (pass->sparse)
            bernoulli_sparse(layer, pass, region.rows);
        else
            mlc_generative_multiply(layer, pass, region.rows, mark_presences);
    }
    mlc_generative_add_priors(layer, pass, region.rows);
}

static bool is_affine(const mlc_layer *layer, const void *values) {
    (void)values;
    return settings_of(layer)->distribution == MLC_MULTINOMIAL;
}

const mlc_layer_type MLC_VARIANT(mlc_layer_likelihoods) = {
    .component = {.name = "likelihoods"},
    .takes_sparse = true,
    .plan = plan,
    .forward = forward,
    .is_affine = is_affine,
    .add_offsets = mlc_generative_add_turned_priors,
};
