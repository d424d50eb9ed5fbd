/* The scores of a narrow dense layer, turned: y^T = W^T x^T + b. Vectors then run across rows, so
 * few outputs waste no lanes, and column-major rows are used where they lie. */
#include "kernels/blas.h"
#include "layers/affine.h"

/* No more columns are read side by side than a prefetcher can follow. */
enum { STREAMS = 16 };

static void start_from_bias(const mlc_scoring *job, size_t outputs, size_t padded) {
    const mlc_layer *layer = job->layer;
    const real *bias = (const real *)job->values + layer->tensors[1].offset;
    for (size_t j = 0; j < outputs; j++) {
        const vec start = vec_all(layer->tensor_count > 1 ? bias[j] : 0);
        for (size_t i = 0; i < padded; i += LANES)
            vec_store(block_at(job->scores, j, i), LANES, start);
    }
}

static void add_turned(mlc_gemm_call call, size_t inputs) {
    const size_t step = mlc_even_step(inputs, STREAMS);
    const mlc_block w = call.a, x = call.b;
    for (size_t first = 0; first < inputs; first += step) {
        call.k = mlc_min(step, inputs - first);
        call.a.data = block_at(w, 0, first);
        call.b.data = block_at(x, first, 0);
        mlc_gemm(&call);
    }
}

void MLC_VARIANT(mlc_score)(const mlc_scoring *job) {
    const mlc_tensor *weights = &job->layer->tensors[0];
    const size_t inputs = weights->rows, outputs = weights->columns, rows = job->picks.count;
    const size_t padded = mlc_round_up(rows, MLC_PAD);
    const mlc_block w = {(real *)job->values + weights->offset, weights->depth};
    mlc_gemm_call call = {REAL_PRECISION, MLC_AB,      outputs, padded, inputs, 1, w,
                          job->x,         job->scores, true};
    start_from_bias(job, outputs, padded);
    if (job->sparse) {
        for (size_t j = 0; j < outputs; j++)
            mlc_sparse_multiply(&(mlc_sparse_product){.x = job->sparse,
                                                      .picks = job->picks,
                                                      .w = {block_at(w, j, 0), 1},
                                                      .y = {block_at(job->scores, j, 0), 1},
                                                      .width = 1,
                                                      .scale = 1});
    } else if (job->is_turned) {
        add_turned(call, inputs);
    } else if (outputs == 1 && inputs >= MLC_PAD) {
        mlc_column_forward((mlc_block){job->scores.data, 1}, job->x, w.data, rows, inputs);
    } else if (inputs < MLC_SHORT_ROW) {
        call.b = (mlc_block){job->scratch, job->scores.stride};
        MLC_VARIANT(mlc_loops).transpose(call.b, job->x, rows, inputs);
        mlc_gemm(&call);
    } else {
        call.form = MLC_A_BT, call.n = rows;
        mlc_gemm(&call);
    }
}
