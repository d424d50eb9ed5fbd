/* What the generative classifiers share with their heads: settings and tensors. The logit of a
 * class is ln prior + constant + a term that depends on the row. */
#pragma once

#include "layers/layer.h"

typedef enum { MLC_SHARED, MLC_SEPARATE } mlc_covariance;
typedef enum { MLC_GAUSSIAN, MLC_BERNOULLI, MLC_MULTINOMIAL } mlc_distribution;

typedef struct {
    int covariance;
    double shrinkage, ridge;
} mlc_gaussian_settings;

typedef struct {
    int distribution;
    double variance_floor, threshold, smoothing;
} mlc_naive_bayes_settings;

/* The places of the tensors. A head has the first three, and as many more as it needs. */
enum {
    MLC_FACTORS,   /* what the row is multiplied by; see each head */
    MLC_CONSTANTS, /* [classes] */
    MLC_PRIORS,    /* [classes] */
    MLC_MEANS,     /* [classes][columns] */
    MLC_VARIANCES, /* or covariances */

    MLC_CENTRE, /* of discriminants */
    MLC_WHITENED_MEANS,
    MLC_ZERO_TERMS = MLC_CENTRE /* of likelihoods */
};

/* The rows of MLC_ZERO_TERMS: the sums of (mean / deviation)^2 over a class's columns that are near
 * zero and over those that are far from it, and the number of the latter. */
enum { MLC_NEAR_SUM, MLC_FAR_SUM, MLC_FAR_COUNT, MLC_ZERO_TERM_COUNT };

/* A column is far from zero if that square exceeds this. */
enum { MLC_FAR_SQUARE = 256 };

/* Stands for ln 0, and leaves room for sums. */
static inline double mlc_impossible_logit(mlc_precision precision) {
    return precision == MLC_FLOAT32 ? -1e30 : -1e100;
}

#ifdef MLC_VARIANT_SUFFIX
#include "layers/affine.h"

#define mlc_generative_plan MLC_VARIANT(mlc_generative_plan)
#define mlc_generative_start MLC_VARIANT(mlc_generative_start)
#define mlc_generative_multiply MLC_VARIANT(mlc_generative_multiply)
#define mlc_generative_add_priors MLC_VARIANT(mlc_generative_add_priors)
#define mlc_generative_add_turned_priors MLC_VARIANT(mlc_generative_add_turned_priors)

/* Plans the first three tensors, with MLC_FACTORS as the weights of an affine map. */
mlc_status mlc_generative_plan(mlc_layer *layer, size_t columns, size_t classes, mlc_error *error);

/* Writes the features of a region of the input to the start of `tile`, in whole vectors. */
typedef void (*mlc_features)(const mlc_layer *layer, const mlc_pass *pass, mlc_block tile,
                             mlc_region region);

/* The three steps to the logits of some rows: set them to the constants, add features(x) weights
 * or another term, and add ln priors. */
void mlc_generative_start(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows);
void mlc_generative_multiply(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows,
                             mlc_features features);
void mlc_generative_add_priors(const mlc_layer *layer, const mlc_pass *pass, mlc_range rows);

/* A head's add_offsets. */
void mlc_generative_add_turned_priors(const mlc_layer *layer, const void *values, mlc_block scores,
                                      size_t rows);

static inline mlc_tensor mlc_derived(mlc_tensor tensor) {
    tensor.is_derived = true;
    return tensor;
}

/* A row of a vector or a table. */
VEC_INLINE real *tensor_row(const mlc_layer *layer, const mlc_pass *pass, size_t tensor,
                            size_t row) {
    const mlc_tensor *table = &layer->tensors[tensor];
    return (real *)pass->values + table->offset + row * table->padded_columns;
}
#endif
