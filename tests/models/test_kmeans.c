/* k-means, against plain loops and clusters that are known. */
#include "support.h"

enum { TEXT_SIZE = 128 };

static const char *const precisions[] = {"precision=float64", "precision=float32"};

typedef struct {
    size_t rows, columns, clusters;
    double *x;
    mlc_dataset *data;
} problem;

static problem problem_of(double *x, size_t rows, size_t columns, size_t clusters) {
    const mlc_array matrix = mlc_matrix_f64(x, (int64_t)rows, (int64_t)columns);
    return (problem){rows, columns, clusters, x, dataset_of(matrix, (mlc_array){0})};
}

/* Row i is a unit normal about centre i % clusters. All values are exact in float32. */
static problem blobs(size_t rows, size_t columns, size_t clusters, double spread, double shift) {
    const double *centres = normals(clusters * columns);
    double *x = normals(rows * columns);
    for (size_t i = 0; i < rows * columns; i++)
        x[i] = (float)(x[i] + shift + spread * centres[i % (clusters * columns)]);
    return problem_of(x, rows, columns, clusters);
}

static mlc_model *model_for(problem p, const char *options, const char *more) {
    char text[TEXT_SIZE];
    assert_true(snprintf(text, sizeof text, "clusters=%zu %s %s", p.clusters, options, more) > 0);
    return model_of("kmeans", text, "");
}

static mlc_model *starting_at(const double *centres, problem p, const char *options) {
    mlc_model *model = model_for(p, "init=given tolerance=0", options);
    ok(mlc_model_build(model, 1, &(int64_t){(int64_t)p.columns}, &fault));
    set_tensor(model, "centres", centres);
    return model;
}

static mlc_model *fit(mlc_model *model, const mlc_dataset *data) {
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

static double *centres_of(const mlc_model *model) {
    return tensor_of(model, "centres");
}

static double inertia_of(const mlc_model *model) {
    return mlc_model_report_number(model, "inertia");
}

static double square(problem p, size_t row, const double *centres, size_t cluster) {
    double sum = 0;
    for (size_t c = 0; c < p.columns; c++) {
        const double difference = p.x[row * p.columns + c] - centres[cluster * p.columns + c];
        sum += difference * difference;
    }
    return sum;
}

static size_t nearest(problem p, size_t row, const double *centres) {
    size_t best = 0;
    double least = INFINITY;
    for (size_t j = 0; j < p.clusters; j++) {
        const double distance = square(p, row, centres, j);
        best = distance < least ? j : best;
        least = fmin(least, distance);
    }
    return best;
}

static double plain_inertia(problem p, const double *centres) {
    double sum = 0;
    for (size_t i = 0; i < p.rows; i++)
        sum += square(p, i, centres, nearest(p, i, centres));
    return sum;
}

/* One epoch of Lloyd's algorithm, with no cluster empty. */
static double *plain_epoch(problem p, const double *centres, const double *weights) {
    double *means = zeros(p.clusters * (p.columns + 1), sizeof(double));
    double *totals = means + p.clusters * p.columns;
    for (size_t i = 0; i < p.rows; i++) {
        const size_t j = nearest(p, i, centres);
        totals[j] += weights ? weights[i] : 1;
        for (size_t c = 0; c < p.columns; c++)
            means[j * p.columns + c] += (weights ? weights[i] : 1) * p.x[i * p.columns + c];
    }
    for (size_t i = 0; i < p.clusters * p.columns; i++)
        means[i] /= totals[i / p.columns];
    return means;
}

/* Checks centres of one column, in any order. */
static void has_centres(const mlc_model *model, const double *wanted, size_t count) {
    const problem p = {count, 1, count, (double *)wanted, NULL};
    near(plain_inertia(p, centres_of(model)), 0, 1e-24);
}

TEST(too_few_distinct_rows_are_counted) {
    const problem p = problem_of((double[]){1, 1, 1, 5, 5}, 5, 1, 3);
    fails(mlc_model_fit(model_for(p, "", ""), p.data, NULL, &fault), MLC_ERROR_DATA,
          "only 2 distinct rows");
    fails(mlc_model_partial_fit(model_for(p, "", ""), stream_of(p.data, 2), &fault), MLC_ERROR_DATA,
          "only 2 distinct rows");
    const problem absent = problem_of((double[]){0.0, -0.0, 7}, 3, 1, 2);
    fails(mlc_model_fit(model_for(absent, "", ""), with_weights(absent.data, (double[]){1, 1, 0}),
                        NULL, &fault),
          MLC_ERROR_DATA, "only 1 distinct row");
}

TEST(repeated_rows_leave_no_cluster_empty) {
    double x[20];
    for (size_t i = 0; i < COUNT(x); i++)
        x[i] = (double)(i % 10);
    const problem p = problem_of(x, 20, 1, 10);
    for (int seed = 0; seed < 200; seed++) {
        mlc_model *model = model_for(p, "restarts=1", seed < 100 ? "" : "init=random");
        ok(mlc_model_set_number(model, "seed", seed % 100, &fault));
        has_centres(fit(model, p.data), x, 10);
    }
    has_centres(fit(starting_at(zeros(10, sizeof(double)), p, ""), p.data), x, 10);
}

TEST(centres_are_exact_far_from_the_origin) {
    const problem p = problem_of((double[]){1e9, 1e9 + 1, 1e9 + 10, 1e9 + 11}, 4, 1, 2);
    const mlc_model *model = fit(model_for(p, "", ""), p.data);
    has_centres(model, (double[]){1e9 + 0.5, 1e9 + 10.5}, 2);
    near(inertia_of(model), 1, 1e-12);
}

TEST(each_epoch_is_that_of_a_plain_loop) {
    const size_t widths[] = {1, 2, 7, 16, 17, 40, 65, 131};
    seed_random(1);
    for (size_t trial = 0; trial < 2 * COUNT(widths); trial++) {
        const problem p = blobs(between(300, 900), widths[trial / 2], between(2, 20), 0.3, 0);
        double *weights = normals(p.rows);
        for (size_t i = 0; i < p.rows; i++)
            weights[i] = trial % 2 ? exp(weights[i]) : 1;
        const mlc_model *model =
            fit(starting_at(p.x, p, "threads=3 epochs=20"), with_weights(p.data, weights));
        const double *history, *centres = p.x;
        const int64_t epochs = mlc_model_history(model, "loss", &history);
        for (int64_t epoch = 0; epoch < epochs; epoch++)
            centres = plain_epoch(p, centres, weights);
        all_near(centres_of(model), centres, p.clusters * p.columns, 1e-12);
        near(history[epochs - 1], loss_of(model, p.data), 1e-11 * history[0]);
        if (mlc_model_stop(model) == MLC_STOP_CONVERGED)
            all_near(plain_epoch(p, centres, weights), centres, p.clusters * p.columns, 1e-12);
        else
            assert_int_equal(epochs, 20);
    }
}

static void check_predictions(const mlc_model *model, problem p, double tolerance) {
    const double *centres = centres_of(model), *labels = predictions_of(model, p.data, p.rows, 1);
    double *scores = zeros(p.rows * p.clusters, sizeof(double));
    const mlc_array output = mlc_matrix_f64(scores, (int64_t)p.rows, (int64_t)p.clusters);
    ok(mlc_model_predict_scores(model, p.data, &output, &fault));
    for (size_t i = 0; i < p.rows; i++) {
        for (size_t j = 0; j < p.clusters; j++)
            near(-scores[i * p.clusters + j], square(p, i, centres, j),
                 tolerance * square(p, i, centres, j));
        const double least = square(p, i, centres, nearest(p, i, centres));
        near(square(p, i, centres, (size_t)labels[i]), least, tolerance * least);
    }
}

/* Three remote groups, each split among four centres: no one origin is near them all. */
TEST(distances_stay_right_in_tight_clusters_far_apart) {
    seed_random(2);
    for (size_t trial = 0; trial < 8; trial++) {
        const bool single = trial % 2;
        const double far = single ? 1e4 : 1e7, tolerance = single ? 2e-5 : 1e-11;
        problem p = blobs(333, trial & 2 ? 70 : 3, 3, trial & 4 ? far : 1, far / 10);
        p.clusters = 12;
        const mlc_model *model = fit(model_for(p, "tolerance=0", precisions[single]), p.data);
        const double *centres = centres_of(model);
        near(inertia_of(model) / plain_inertia(p, centres), 1, tolerance);
        all_near(centres, plain_epoch(p, centres, NULL), p.clusters * p.columns, tolerance / 100);
        check_predictions(model, p, tolerance);
        check_predictions(model, problem_of(p.x, 3, p.columns, p.clusters), tolerance);
    }
}

TEST(threads_can_share_a_few_wide_rows) {
    const problem p = blobs(24, 3000, 20, 1, 0);
    check_predictions(starting_at(p.x, p, "threads=2"), p, 1e-11);
}

TEST(a_remote_start_leaves_no_trace_in_the_inertia) {
    seed_random(3);
    const problem p = blobs(500, 20, 4, 3, 0);
    double *start = normals(p.clusters * p.columns);
    for (size_t i = 0; i < p.clusters * p.columns; i++)
        start[i] *= 1e5;
    const mlc_model *model = fit(starting_at(start, p, "precision=float32"), p.data);
    near(inertia_of(model) / plain_inertia(p, centres_of(model)), 1, 1e-5);
    all_near(centres_of(model), plain_epoch(p, centres_of(model), NULL), 80, 1e-5);
}

TEST(an_empty_cluster_takes_the_farthest_row_and_its_copies) {
    const problem p = problem_of((double[]){0, 9, 1, 2, 9, 20, 21}, 7, 1, 3);
    const mlc_model *model = fit(starting_at((double[]){1, 100, 20}, p, "epochs=1"), p.data);
    all_near(centres_of(model), ((double[]){1, 9, 20.5}), 3, 1e-15);
}

TEST(a_weight_of_two_is_a_repeated_row) {
    seed_random(4);
    const problem p = blobs(200, 5, 6, 1, 0);
    double *weights = zeros(p.rows, sizeof(double)), *start = normals(30);
    int64_t picks[400];
    size_t count = 0;
    for (size_t i = 0; i < p.rows; i++)
        for (size_t copies = between(0, 2); copies > 0; copies--, weights[i]++)
            picks[count++] = (int64_t)i;
    start[0] = start[5] = 1000; /* two clusters begin empty */
    const mlc_model *repeated = fit(starting_at(start, p, ""), subset_of(p.data, picks, count));
    const mlc_model *weighted = fit(starting_at(start, p, ""), with_weights(p.data, weights));
    all_near(centres_of(weighted), centres_of(repeated), 30, 1e-12);
    near(inertia_of(weighted), inertia_of(repeated), 1e-9);
}

/* More rows than a sample holds, so that a plain one would miss the single rows. */
TEST(seeding_finds_small_remote_clusters) {
    seed_random(5);
    problem p = blobs(20000, 2, 3, 100, 0);
    p.clusters = 7;
    for (size_t i = 1; i <= 4; i++)
        p.x[2 * (p.rows - i)] = 1e4 * (double)i;
    for (int seed = 0; seed < 6; seed++) {
        mlc_model *model = model_for(p, precisions[seed % 2], "");
        ok(mlc_model_set_number(model, "seed", seed, &fault));
        assert_true(inertia_of(fit(model, p.data)) < 2.1 * (double)p.rows);
    }
    memset(p.x, 0, 2 * (p.rows - 4) * sizeof(double));
    p.clusters = 5;
    near(inertia_of(fit(model_for(p, "", ""), p.data)), 0, 0);
    near(inertia_of(fit(model_for(p, "init=random", ""), p.data)), 0, 0);
}

TEST(seeding_heeds_the_weights) {
    const problem p = problem_of((double[]){0, 1, 1000}, 3, 1, 2);
    with_weights(p.data, (double[]){1, 1, 1e-15});
    near(inertia_of(fit(model_for(p, "restarts=1", ""), p.data)), 0, 1e-8);
}

TEST(streams_and_sparse_rows_give_the_same_centres) {
    seed_random(6);
    const problem p = blobs(2000, 20, 10, 0.7, 0);
    for (size_t i = 0; i < p.rows * p.columns; i++)
        p.x[i] = fmax(p.x[i], 0);
    const mlc_model *model = fit(model_for(p, "", ""), p.data);
    assert_true(same_bits(model, fit(clone_of(model), p.data)));
    all_near(centres_of(fit(clone_of(model), stream_of(p.data, 171))), centres_of(model), 200,
             1e-12);
    const mlc_dataset *sparse = sparse_of(p.x, p.rows, p.columns, (mlc_array){0});
    all_near(centres_of(fit(clone_of(model), sparse)), centres_of(model), 200, 1e-12);
}

TEST(the_units_do_not_matter) {
    seed_random(7);
    const problem p = blobs(1500, 3, 5, 1, 0);
    const mlc_model *model = fit(model_for(p, "tolerance=1e-3", ""), p.data);
    const mlc_model *standard = fitted_to(p.data, "kmeans", "clusters=5", "standardize");
    for (size_t i = 0; i < p.rows * p.columns; i++)
        p.x[i] *= 0x1p-100;
    near(inertia_of(fit(clone_of(model), p.data)) * 0x1p200, inertia_of(model), 0);
    for (size_t i = 0; i < p.rows; i++)
        p.x[i * p.columns] *= 1e6;
    all_near(centres_of(fit(clone_of(standard), p.data)), centres_of(standard), 15, 1e-9);
}

TEST(one_cluster_is_the_mean) {
    const problem p = problem_of((double[]){1, 2, 6}, 3, 1, 1);
    const mlc_model *model = fit(model_for(p, "", ""), p.data);
    near(centres_of(model)[0], 3, 1e-15);
    near(inertia_of(model), 14, 1e-14);
    all_near(predictions_of(model, p.data, 3, 1), ((double[]){0, 0, 0}), 3, 0);
}

TEST(more_restarts_are_never_worse) {
    seed_random(8);
    const problem p = blobs(300, 2, 12, 8, 0);
    mlc_model *model = model_for(p, "init=random restarts=1", "");
    const double first = inertia_of(fit(model, p.data));
    for (int restarts = 2; restarts < 12; restarts++) {
        const double before = inertia_of(model), *history;
        ok(mlc_model_set_number(model, "restarts", restarts, &fault));
        assert_true(inertia_of(fit(model, p.data)) <= before);
        near(inertia_of(model), plain_inertia(p, centres_of(model)), 1e-8);
        const int64_t epochs = mlc_model_history(model, "loss", &history);
        near(history[epochs - 1] * (double)p.rows, inertia_of(model), 1e-8);
    }
    assert_true(inertia_of(model) < first);
}

static int cancel_second_epoch(const mlc_progress *progress, void *calls) {
    ++*(int *)calls;
    return progress->epoch == 2;
}

TEST(a_callback_can_cancel_all_runs) {
    seed_random(9);
    const problem p = blobs(500, 4, 9, 0, 0);
    mlc_model *model = model_for(p, "restarts=5", "");
    int calls = 0;
    ok(mlc_model_set_callback(model, cancel_second_epoch, &calls, &fault));
    ok(mlc_model_fit(model, p.data, p.data, &fault));
    assert_int_equal(calls, 2);
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    assert_int_equal(mlc_model_history(model, "validation_loss", NULL), 2);
    near(inertia_of(model), plain_inertia(p, centres_of(model)), 1e-9);
}

TEST(partial_fits_keep_the_mean_of_all_rows_given) {
    seed_random(10);
    const problem p = blobs(600, 18, 3, 20, 0);
    const double *means = plain_epoch(p, p.x, NULL);
    mlc_model *given = starting_at(p.x, p, ""), *seeded = model_for(p, "", "");
    mlc_model *fitted = fit(starting_at(p.x, p, ""), range_of(p.data, 0, 50));
    for (size_t i = 0; i < p.rows; i++)
        ok(mlc_model_partial_fit(given, range_of(p.data, i, 1), &fault));
    for (size_t i = 0; i < p.rows; i += 50)
        ok(mlc_model_partial_fit(seeded, range_of(p.data, i, 50), &fault));
    ok(mlc_model_partial_fit(fitted, range_of(p.data, 50, 550), &fault));
    all_near(centres_of(given), means, 54, 1e-12);
    all_near(centres_of(fitted), means, 54, 1e-12);
    near(plain_inertia(p, centres_of(seeded)), plain_inertia(p, means), 1e-8);
}

TEST(partial_fits_add_up_steps_too_small_for_float32) {
    const problem p = problem_of((double[]){1e6, 1e6 + 1}, 2, 1, 1);
    mlc_model *model = model_for(p, "precision=float32", "");
    for (size_t i = 0; i < 200; i++)
        ok(mlc_model_partial_fit(model, range_of(p.data, i / 100, 1), &fault));
    near(centres_of(model)[0], 1e6 + 0.5, 0);
}

TEST(misuse_and_bad_values_are_named) {
    problem p = blobs(3000, 20, 10, 1, 0);
    mlc_model *model = NULL;
    fails(mlc_model_new(&model, "kmeans", "init=given restarts=2", &fault), MLC_ERROR_OPTION,
          "restarts has no effect");
    fails(mlc_model_fit(model_for(p, "init=given", ""), p.data, NULL, &fault), MLC_ERROR_STATE,
          "no centres yet");
    fails(mlc_model_partial_fit(model_for(p, "restarts=2", ""), p.data, &fault), MLC_ERROR_OPTION,
          "restarts has no effect");
    model = starting_at(p.x, p, "");
    ok(mlc_model_set(model, "clusters=4", &fault));
    fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_ARGUMENT, "needs [4, 20]");
    fails(mlc_model_partial_fit(model, p.data, &fault), MLC_ERROR_OPTION, "model's 10 centres");

    const double values[] = {NAN, INFINITY, 1e200};
    for (size_t i = 0; i < COUNT(values); i++) {
        const char *words = isfinite(values[i]) ? "overflow" : "row 2999, column 3";
        p.x[2999 * p.columns + 3] = values[i];
        model = isfinite(values[i]) ? starting_at(p.x, p, "") : model_for(p, "", "");
        fails(mlc_model_fit(model, p.data, NULL, &fault), MLC_ERROR_DATA, words);
        fails(mlc_model_partial_fit(starting_at(p.x, p, ""), p.data, &fault), MLC_ERROR_DATA,
              words);
    }
    const mlc_array labels = mlc_vector_f64(normals(p.rows), (int64_t)p.rows);
    fails(mlc_model_predict(model, p.data, &labels, &fault), MLC_ERROR_DATA,
          "overflows at row 2999");
    p.x[70 * p.columns + 19] = NAN;
    fails(mlc_model_predict(model, p.data, &labels, &fault), MLC_ERROR_DATA, "row 70, column 19");
    p = problem_of((double[]){1e-200, 2e-200, 3e-200}, 3, 1, 2);
    fails(mlc_model_fit(model_for(p, "", ""), p.data, NULL, &fault), MLC_ERROR_DATA, "underflow");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(too_few_distinct_rows_are_counted),
        TIDY(repeated_rows_leave_no_cluster_empty),
        TIDY(centres_are_exact_far_from_the_origin),
        TIDY(each_epoch_is_that_of_a_plain_loop),
        TIDY(distances_stay_right_in_tight_clusters_far_apart),
        TIDY(threads_can_share_a_few_wide_rows),
        TIDY(a_remote_start_leaves_no_trace_in_the_inertia),
        TIDY(an_empty_cluster_takes_the_farthest_row_and_its_copies),
        TIDY(a_weight_of_two_is_a_repeated_row),
        TIDY(seeding_finds_small_remote_clusters),
        TIDY(seeding_heeds_the_weights),
        TIDY(streams_and_sparse_rows_give_the_same_centres),
        TIDY(the_units_do_not_matter),
        TIDY(one_cluster_is_the_mean),
        TIDY(more_restarts_are_never_worse),
        TIDY(a_callback_can_cancel_all_runs),
        TIDY(partial_fits_keep_the_mean_of_all_rows_given),
        TIDY(partial_fits_add_up_steps_too_small_for_float32),
        TIDY(misuse_and_bad_values_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
