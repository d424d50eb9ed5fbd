/* The vector loops of a tally. Those that add rows are compiled once for each kind. */
#include "models/generative/tally_loops.h"

#include "kernels/vector_math.h"

VEC_INLINE bool add_dense_as(mlc_tally_kind kind, mlc_tally tally, mlc_run run, mlc_block x,
                             double *const *deviations) {
    const mlc_rows chunk = *run.chunk;
    vec lowest = {0};
    for (size_t i = 0; i < run.count; i++) {
        const size_t row = mlc_rows_at(&chunk, run.first + i), k = chunk.classes[row];
        const double weight = mlc_rows_weight(&chunk, row), *values = block_at(x, i, 0);
        const double root = kind == MLC_TALLY_POOLED && chunk.weights ? sqrt(weight) : 1;
        double *deviation = kind == MLC_TALLY_POOLED ? deviations[i] : NULL;
        tally.weights[k] += weight;
        for (size_t j = 0, place = k * tally.stride; j < tally.columns;
             j += LANES, place += LANES) {
            vec v = vec_load(values + j, tally.columns - j);
            if (kind == MLC_TALLY_COUNTS)
                lowest = vec_min(lowest, v);
            else if (kind == MLC_TALLY_PRESENCES) /* 0 v keeps a bad value in sight */
                v = vec_select(v > tally.threshold, vec_all(1), vec_all(0)) + 0 * v;
            else
                v -= vec_load(tally.origins + place, LANES);
            vec_add_to(tally.sums + place, LANES, weight * v);
            if (kind == MLC_TALLY_VARIANCES)
                vec_add_to(tally.scatter + place, LANES, weight * v * v);
            if (kind == MLC_TALLY_POOLED)
                vec_store(deviation + j, LANES, root * v);
        }
    }
    return !(vec_largest(-lowest) > 0);
}

static bool add_dense(const mlc_tally *tally, mlc_run run, mlc_block x, double *const *deviations) {
    switch (tally->kind) {
    case MLC_TALLY_COUNTS:
        return add_dense_as(MLC_TALLY_COUNTS, *tally, run, x, NULL);
    case MLC_TALLY_PRESENCES:
        return add_dense_as(MLC_TALLY_PRESENCES, *tally, run, x, NULL);
    case MLC_TALLY_VARIANCES:
        return add_dense_as(MLC_TALLY_VARIANCES, *tally, run, x, NULL);
    default:
        return add_dense_as(MLC_TALLY_POOLED, *tally, run, x, deviations);
    }
}

VEC_INLINE bool add_sparse_as(mlc_tally_kind kind, mlc_tally tally, mlc_run run,
                              const mlc_tally *seen) {
    const mlc_rows chunk = *run.chunk;
    const mlc_sparse x = chunk.data->x.sparse;
    bool negative = false;
    for (size_t i = 0; i < run.count; i++) {
        const size_t row = mlc_rows_at(&chunk, run.first + i), k = chunk.classes[row];
        const double weight = mlc_rows_weight(&chunk, row);
        const mlc_range entries = mlc_sparse_row(&x, row);
        tally.weights[k] += weight;
        if (kind == MLC_TALLY_VARIANCES)
            seen->weights[k] += weight;
        for (size_t entry = entries.begin; entry < entries.end; entry++) {
            const size_t place = k * tally.stride + mlc_sparse_column(&x, entry);
            double value = mlc_sparse_value(&x, entry);
            if (kind == MLC_TALLY_COUNTS) {
                negative |= value < 0;
            } else if (kind == MLC_TALLY_PRESENCES) {
                value = value > tally.threshold;
            } else {
                value -= tally.origins[place];
                tally.scatter[place] += weight * value * value;
                seen->sums[place] += weight;
            }
            tally.sums[place] += weight * value;
        }
    }
    return !negative;
}

static bool add_sparse(const mlc_tally *tally, mlc_run run, const mlc_tally *seen) {
    switch (tally->kind) {
    case MLC_TALLY_COUNTS:
        return add_sparse_as(MLC_TALLY_COUNTS, *tally, run, NULL);
    case MLC_TALLY_PRESENCES:
        return add_sparse_as(MLC_TALLY_PRESENCES, *tally, run, NULL);
    default:
        return add_sparse_as(MLC_TALLY_VARIANCES, *tally, run, seen);
    }
}

static void take_logs(double *logs, const double *counts, size_t count, double start, double sign,
                      double smoothing) {
    for (size_t j = 0; j < count; j += LANES) {
        const vec amount = vec_max(vec_all(0), start + sign * vec_load(counts + j, count - j));
        vec_store(logs + j, count - j, vec_log1p(amount / smoothing));
    }
}

const mlc_tally_loops MLC_VARIANT(mlc_tally_loops) = {add_dense, add_sparse, take_logs};
