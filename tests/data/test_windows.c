/* Windows over a time series. */
#include "support.h"

static mlc_dataset *windows_of(mlc_array series, const int64_t *segments, const char *options) {
    const mlc_array marks = mlc_vector_i64(segments, series.shape[0]);
    mlc_dataset *windows;
    ok(mlc_dataset_new_windows(&windows, &series, segments ? &marks : NULL, options, &fault));
    return kept_dataset(windows);
}

/* The dataset's x, as a network that copies its inputs sees it. */
static double *inputs_of(const mlc_dataset *data) {
    const int64_t columns = mlc_dataset_columns(data);
    char layer[40];
    (void)snprintf(layer, sizeof layer, "dense units=%d", (int)columns);
    mlc_model *model = model_of("network", "precision=float64", layer);
    ok(mlc_model_build(model, 1, &columns, &fault));
    double *identity = zeros((size_t)(columns * columns), sizeof *identity);
    for (int64_t j = 0; j < columns; j++)
        identity[j * columns + j] = 1;
    set_tensor(model, "dense1.weights", identity);
    return predictions_of(model, data, (size_t)mlc_dataset_rows(data), (size_t)columns);
}

static double *targets_of(const mlc_dataset *data, size_t columns) {
    const int64_t rows = mlc_dataset_rows(data);
    const mlc_array y =
        mlc_matrix_f64(zeros((size_t)rows * columns, sizeof(double)), rows, (int64_t)columns);
    ok(mlc_dataset_get_targets(data, &y, &fault));
    return y.data;
}

enum { STEPS = 40, FEATURES = 3 };

/* Feature j of step t holds 10 t + j. */
static mlc_array numbered_series(bool by_columns) {
    mlc_array series = mlc_matrix_i32(zeros(STEPS * FEATURES, sizeof(int32_t)), STEPS, FEATURES);
    if (by_columns)
        series.strides[0] = 1, series.strides[1] = STEPS;
    for (int t = 0; t < STEPS; t++)
        for (int j = 0; j < FEATURES; j++)
            ((int32_t *)series.data)[t * series.strides[0] + j * series.strides[1]] = 10 * t + j;
    return series;
}

static void check_steps(const double *row, size_t first, size_t steps, size_t from, size_t to) {
    for (size_t t = first; t < first + steps; t++)
        for (size_t j = from; j < to; j++)
            near(*row++, (double)(10 * t + j), 0);
}

TEST(windows_match_a_plain_loop) {
    seed_random(1);
    for (int trial = 0; trial < 24; trial++) {
        const size_t length = between(1, 4), horizon = between(1, 3), span = between(1, 2);
        const size_t from = trial % 3 == 0, to = from ? 2 : FEATURES, width = span * (to - from);
        int64_t segments[STEPS] = {0};
        for (size_t t = 10; t < STEPS && trial % 4; t++) /* a number may come back */
            segments[t] = uniform() < 0.1 ? !segments[t - 1] : segments[t - 1];
        char options[80];
        (void)snprintf(options, sizeof options, "length=%zu horizon=%zu span=%zu target=%s", length,
                       horizon, span, from ? "1" : "all");
        const mlc_dataset *data =
            windows_of(numbered_series(trial / 12), trial % 4 ? segments : NULL, options);
        const double *x = inputs_of(data), *y = targets_of(data, width);

        const size_t reach = length + horizon + span - 1;
        size_t count = 0;
        for (size_t first = 0; first + reach <= STEPS; first++) {
            if (memcmp(segments + first, segments + first + 1, (reach - 1) * sizeof *segments) != 0)
                continue;
            assert_true((int64_t)count < mlc_dataset_rows(data));
            check_steps(x + count * length * FEATURES, first, length, 0, FEATURES);
            check_steps(y + count++ * width, first + reach - span, span, from, to);
        }
        assert_int_equal(mlc_dataset_rows(data), count);
    }
}

TEST(the_last_window_without_a_target_forecasts_past_the_end) {
    double series[] = {1, 1, 2, 3, 5, 8, 13, 21};
    const mlc_array view = mlc_vector_f64(series, 8);
    const mlc_model *model = fitted_to(windows_of(view, NULL, "length=2"), "linear", "", "");
    const mlc_dataset *ahead = windows_of(view, NULL, "length=2 horizon=none");
    near(predictions_of(model, ahead, 7, 1)[6], 34, 1e-9);
    series[7] = 22; /* it is a view */
    near(predictions_of(model, ahead, 7, 1)[6], 35, 1e-9);
}

TEST(a_gap_may_hold_nan) {
    const double series[] = {1, 2, 4, 8, NAN, 3, 6, 12};
    const mlc_dataset *data =
        windows_of(mlc_vector_f64(series, 8), (int64_t[]){0, 0, 0, 0, 1, 2, 2, 2}, NULL);
    int64_t firsts[5];
    const mlc_array output = mlc_vector_i64(firsts, 5);
    ok(mlc_dataset_get_rows(data, &output, &fault));
    assert_memory_equal(firsts, ((int64_t[]){0, 1, 2, 5, 6}), sizeof firsts);
    near(tensor_of(fitted_to(data, "linear", "", ""), "weights")[0], 2, 1e-12);
}

static void refused(const double *segments, const char *options, mlc_status status,
                    const char *words) {
    const mlc_array series = mlc_matrix_f64((double[8]){0}, 4, 2);
    const mlc_array marks = mlc_vector_f64(segments, 4);
    mlc_dataset *data;
    fails(mlc_dataset_new_windows(&data, &series, segments ? &marks : NULL, options, &fault),
          status, words);
    assert_null(data);
}

TEST(what_cannot_be_cut_is_refused) {
    refused(NULL, "length=4", MLC_ERROR_DATA, "the series has 4 steps");
    refused((double[]){0, 0, 1, 1}, "length=2", MLC_ERROR_DATA, "longest segment has 2 steps");
    refused((double[]){0, 0, NAN, 1}, "", MLC_ERROR_DATA, "segments[2] is nan");
    refused(NULL, "target=2", MLC_ERROR_OPTION, "has 2 features");
    refused(NULL, "horizon=0", MLC_ERROR_OPTION, "or none");
    refused(NULL, "horizon=none target=0", MLC_ERROR_OPTION, "target has no effect");
    refused(NULL, "lenght=2", MLC_ERROR_OPTION, "did you mean length?");
}

enum { MEASURES = 18, MONTH = 480, HOURS = 12 * MONTH, WINDOWS = MONTH - 9 };

/* A line has a date, a station and a measure, then that day's 24 hours. */
static mlc_array read_air_quality(void) {
    FILE *file = open_data("pm25/train.csv");
    double *series = zeros(HOURS * MEASURES, sizeof *series);
    char line[512];
    assert_non_null(fgets(line, sizeof line, file));
    for (size_t i = 0; i < HOURS / 24 * MEASURES; i++) {
        const char *cell = fgets(line, sizeof line, file);
        for (size_t k = 1; k < 3 + 24; k++) {
            assert_non_null(cell = strchr(cell + 1, ','));
            if (k >= 3) /* NR, for no rain, reads as 0 */
                series[(i / MEASURES * 24 + k - 3) * MEASURES + i % MEASURES] =
                    strtod(cell + 1, NULL);
        }
    }
    return mlc_matrix_f64(series, HOURS, MEASURES);
}

static double rmse_of(const mlc_model *model, const mlc_dataset *data) {
    double rmse;
    ok(mlc_model_score(model, data, "rmse", &rmse, &fault));
    return rmse;
}

/* The figures are NumPy's, in double precision. */
TEST(nine_hours_of_air_quality_predict_the_next) {
    static int64_t months[HOURS];
    for (int64_t hour = 0; hour < HOURS; hour++)
        months[hour] = hour / MONTH;
    const mlc_dataset *all = windows_of(read_air_quality(), months, "length=9 horizon=1 target=9");
    assert_int_equal(mlc_dataset_rows(all), 12 * WINDOWS);
    const mlc_dataset *train = range_of(all, 0, 9 * WINDOWS);
    const mlc_model *model = fitted_to(train, "linear", "", "");
    near(rmse_of(model, train), 5.783640, 1e-6);
    near(rmse_of(model, range_of(all, 9 * WINDOWS, 3 * WINDOWS)), 5.531987, 1e-6);
    near(rmse_of(fitted_to(all, "linear", "", ""), all), 5.679518, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(windows_match_a_plain_loop),
        TIDY(the_last_window_without_a_target_forecasts_past_the_end),
        TIDY(a_gap_may_hold_nan),
        TIDY(what_cannot_be_cut_is_refused),
        TIDY(nine_hours_of_air_quality_predict_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
