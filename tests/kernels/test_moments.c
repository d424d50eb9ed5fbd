/* Means and scatters against two plain passes. */
#include "kernels/moments.h"
#include "support.h"

typedef struct {
    size_t rows, size;
    double *values, *weights; /* [rows][size], and [rows] or NULL */
} table;

static mlc_arena arena;

static table random_table(size_t rows, size_t size, bool weighted) {
    const table self = {rows, size, normals(rows * size), weighted ? normals(rows) : NULL};
    for (size_t i = 0; weighted && i < rows; i++)
        self.weights[i] = exp(self.weights[i]);
    return self;
}

static mlc_moments empty(size_t size) {
    const mlc_moments moments = mlc_moments_plan(size, &arena);
    assert_false(arena.failed);
    return moments;
}

/* The last `targets` columns go in as y. */
static void add(mlc_moments *moments, table t, size_t first, size_t count, size_t targets) {
    const double *row = t.values + first * t.size;
    mlc_moments_add(moments, (mlc_row_view){row, t.size, count, t.size - targets},
                    (mlc_row_view){row + t.size - targets, t.size, count, targets},
                    t.weights ? t.weights + first : NULL, false);
}

static mlc_moments moments_of(table t) {
    mlc_moments moments = empty(t.size);
    add(&moments, t, 0, t.rows, 0);
    mlc_moments_settle(&moments);
    return moments;
}

static double weight_of(table t, size_t row) {
    return t.weights ? t.weights[row] : 1;
}

/* Checks the moments of the table's rows plus `offset`. */
static void check(const mlc_moments *moments, table t, double offset) {
    double weight = 0, *mean = zeros(t.size, sizeof *mean);
    for (size_t i = 0; i < t.rows; i++)
        weight += weight_of(t, i);
    for (size_t i = 0; i < t.rows * t.size; i++)
        mean[i % t.size] += weight_of(t, i / t.size) / weight * t.values[i];
    near(moments->weight, weight, 1e-13 * weight);
    for (size_t j = 0; j < t.size; j++) {
        near(moments->mean[j], mean[j] + offset, 1e-13 + 2e-16 * offset);
        for (size_t k = 0; k <= j; k++) {
            double sum = 0;
            for (size_t i = 0; i < t.rows; i++)
                sum += weight_of(t, i) * (t.values[i * t.size + j] - mean[j]) *
                       (t.values[i * t.size + k] - mean[k]);
            near(*mlc_entry(moments->scatter, k, j), sum, 1e-13 * weight);
        }
    }
}

TEST(any_mix_of_adding_settling_and_merging_matches_two_passes) {
    for (int trial = 0; trial < 60; trial++) {
        const table t = trial ? random_table(between(1, 500), between(1, 41), trial % 2)
                              : random_table(9, 520, true);
        const size_t targets = between(0, t.size > 3 ? 3 : t.size - 1);
        mlc_moments parts[2] = {empty(t.size), empty(t.size)};
        for (size_t first = 0, count; first < t.rows; first += count) {
            mlc_moments *part = &parts[between(0, 1)];
            count = between(0, t.rows - first);
            add(part, t, first, count, targets);
            if (uniform() < 0.3)
                mlc_moments_settle(part);
            if (uniform() < 0.3 || first + count == t.rows) {
                mlc_moments_settle(&parts[0]);
                mlc_moments_settle(&parts[1]);
                mlc_moments_merge(&parts[0], &parts[1]);
                mlc_moments_clear(&parts[1]);
            }
        }
        check(&parts[0], t, 0);
    }
}

TEST(an_offset_of_a_billion_costs_the_scatter_nothing) {
    const table t = random_table(300, 5, true);
    table far = t;
    far.values = zeros(300 * 5, sizeof(double));
    for (size_t i = 0; i < 300 * 5; i++) {
        far.values[i] = t.values[i] + 1e9;
        t.values[i] = far.values[i] - 1e9;
    }
    const mlc_moments moments = moments_of(far);
    check(&moments, t, 1e9);
}

TEST(a_light_outlier_may_come_first) {
    const table t = random_table(100, 2, true);
    t.values[0] = 1e9;
    t.weights[0] = 1e-20;
    const mlc_moments moments = moments_of(t);
    check(&moments, t, 0);
}

TEST(a_constant_column_is_exact_and_a_bad_value_shows) {
    const table t = random_table(300, 3, true);
    for (size_t i = 0; i < t.rows; i++)
        t.values[3 * i] = 0.1;
    t.values[3 * 77 + 2] = INFINITY;
    mlc_moments moments = moments_of(t);
    const mlc_moments other = moments_of(t);
    mlc_moments_merge(&moments, &other);
    near(moments.mean[0], 0.1, 0);
    near(*mlc_entry(moments.scatter, 0, 0), 0, 0);
    near(*mlc_entry(moments.scatter, 0, 1), 0, 0);
    assert_true(isfinite(*mlc_entry(moments.scatter, 1, 1)));
    assert_true(!isfinite(*mlc_entry(moments.scatter, 2, 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(any_mix_of_adding_settling_and_merging_matches_two_passes),
        TIDY(an_offset_of_a_billion_costs_the_scatter_nothing),
        TIDY(a_light_outlier_may_come_first),
        TIDY(a_constant_column_is_exact_and_a_bad_value_shows),
    };
    if (mlc_blas_reserve(1, NULL))
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    mlc_blas_release(1);
    mlc_arena_free(&arena);
    return failures;
}
