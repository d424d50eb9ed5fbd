/* Splits and folds. */
#include "studies.h"

static mlc_dataset *labelled(const int32_t *y, size_t rows) {
    return dataset_of(mlc_vector_i32(y, (int64_t)rows), mlc_vector_i32(y, (int64_t)rows));
}

static mlc_dataset *unlabelled(size_t rows) {
    return dataset_of(mlc_vector_f64(normals(rows), (int64_t)rows), (mlc_array){0});
}

/* Training, validation and test rows. */
static mlc_dataset **split_of(const mlc_dataset *data, bool validates, const char *options) {
    mlc_dataset **parts = zeros(3, sizeof(mlc_dataset *));
    ok(mlc_dataset_split(&parts[0], validates ? &parts[1] : NULL, &parts[2], data, options,
                         &fault));
    for (size_t p = 0; p < 3; p++)
        if (parts[p])
            kept_dataset(parts[p]);
    return parts;
}

/* How many of the rows have each of the values below `count`. */
static size_t *tally(const mlc_dataset *data, const int32_t *values, size_t count) {
    size_t *counts = zeros(count, sizeof *counts);
    const int64_t *rows = rows_of(data);
    for (size_t i = 0; i < count_of(data); i++)
        counts[values ? values[rows[i]] : rows[i]]++;
    return counts;
}

static void is_run(const mlc_dataset *data, size_t first, size_t end) {
    assert_int_equal(count_of(data), end - first);
    const int64_t *rows = rows_of(data);
    for (size_t i = first; i < end; i++)
        assert_int_equal(rows[i - first], i);
}

TEST(a_fifth_of_sorted_rows_holds_each_class) {
    int32_t y[100];
    double as_floats[100];
    for (int32_t i = 0; i < 100; i++)
        y[i] = i / 20, as_floats[i] = y[i];
    const mlc_array floats = mlc_vector_f64(as_floats, 100);
    for (size_t c = 0; c < 5; c++) {
        mlc_dataset **two = split_of(labelled(y, 100), false, NULL);
        mlc_dataset **three = split_of(dataset_of(floats, floats), true, "test=0.1 seed=3");
        assert_true(tally(two[0], y, 5)[c] == 16 && tally(two[2], y, 5)[c] == 4);
        assert_true(tally(three[0], y, 5)[c] == 14 && tally(three[1], y, 5)[c] == 4 &&
                    tally(three[2], y, 5)[c] == 2);
    }
}

TEST(rounding_each_class_keeps_the_total) {
    int32_t y[70];
    for (int32_t i = 0; i < 70; i++)
        y[i] = i % 10;
    assert_int_equal(count_of(split_of(labelled(y, 70), false, NULL)[2]), 14);
}

TEST(a_rare_class_goes_to_training_first_and_then_to_the_test) {
    const int32_t y[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 2, 3, 3, 3};
    mlc_dataset **parts = split_of(labelled(y, COUNT(y)), true, "stratify=true");
    const size_t wanted[3][3] = {{1, 1, 1}, {0, 0, 1}, {0, 1, 1}};
    for (size_t p = 0; p < 3; p++)
        assert_memory_equal(tally(parts[p], y, 4) + 1, wanted[p], sizeof wanted[p]);
}

TEST(whole_numbers_that_seldom_repeat_are_not_classes) {
    int32_t y[50];
    for (int32_t i = 0; i < 50; i++)
        y[i] = i % 45;
    assert_int_equal(count_of(split_of(labelled(y, 50), false, NULL)[2]), 10);
}

TEST(each_row_is_as_likely_to_be_held_as_another) {
    const mlc_dataset *data = unlabelled(10);
    double in_test[10] = {0}, in_fold[10] = {0};
    for (int seed = 0; seed < 1000; seed++) {
        char options[32];
        snprintf(options, sizeof options, "seed=%d", seed);
        const int64_t *test = rows_of(split_of(data, false, options)[2]),
                      *held = rows_of(fold_of(data, 0, options).held);
        in_test[test[0]]++, in_test[test[1]]++, in_fold[held[0]]++, in_fold[held[1]]++;
    }
    for (size_t i = 0; i < 10; i++) { /* four deviations of the binomial */
        near(in_test[i], 200, 51);
        near(in_fold[i], 200, 51);
    }
}

TEST(folds_cover_the_present_rows_evenly_and_class_by_class) {
    for (int round = 0; round < 60; round++) {
        const size_t rows = between(30, 200), classes = between(1, 6), folds = between(2, 9);
        int32_t *y = zeros(rows, sizeof *y);
        double *weights = zeros(rows, sizeof *weights), sizes[6] = {0}, present = 0;
        for (size_t i = 0; i < rows; i++) {
            y[i] = (int32_t)(uniform() * uniform() * (double)classes);
            weights[i] = i % 7 == 3 ? 0 : 1 + uniform();
            sizes[y[i]] += weights[i] > 0, present += weights[i] > 0;
        }
        const mlc_dataset *data = with_weights(labelled(y, rows), weights);
        char options[64];
        snprintf(options, sizeof options, "folds=%zu seed=%d stratify=true", folds, round);
        size_t *times_held = zeros(rows, sizeof *times_held);
        for (size_t f = 0; f < folds; f++) {
            const fold sides = fold_of(data, f, options);
            const size_t *train = tally(sides.train, NULL, rows),
                         *held = tally(sides.held, NULL, rows);
            for (size_t i = 0; i < rows; i++) {
                assert_int_equal(train[i] + held[i], weights[i] > 0);
                times_held[i] += held[i];
            }
            near((double)count_of(sides.held), present / (double)folds, 0.99);
            for (size_t c = 0; c < classes; c++)
                near((double)tally(sides.held, y, 6)[c], sizes[c] / (double)folds, 0.99);
        }
        for (size_t i = 0; i < rows; i++)
            assert_int_equal(times_held[i], weights[i] > 0);
    }
}

TEST(groups_stay_whole_and_classes_stay_balanced) {
    enum { ROWS = 1000, GROUPS = 100 };
    for (int round = 0; round < 10; round++) {
        int32_t groups[ROWS], y[ROWS];
        for (size_t i = 0; i < ROWS; i++) {
            groups[i] = (int32_t)(pow(uniform(), 1.3) * GROUPS);
            y[i] = round % 2 ? groups[i] % 4 == 1 : uniform() < 0.25;
        }
        const mlc_dataset *data = with_groups(labelled(y, ROWS), groups);
        const size_t *all = tally(data, y, 2), *sizes = tally(data, groups, GROUPS);
        mlc_dataset **parts = split_of(data, true, NULL);
        for (size_t k = 0; k < 7; k++) {
            const mlc_dataset *held = k < 5 ? fold_of(data, k, NULL).held : parts[k - 4];
            const size_t *taken = tally(held, groups, GROUPS);
            for (size_t g = 0; g < GROUPS; g++)
                assert_true(taken[g] == 0 || taken[g] == sizes[g]);
            for (size_t c = 0; c < 2; c++)
                near((double)tally(held, y, 2)[c] / (double)all[c], 0.2, 0.025);
        }
        assert_int_equal(count_of(fold_of(data, 0, "grouped=false").held), 200);
    }
}

TEST(a_class_in_two_groups_is_on_both_sides) {
    int32_t groups[60], y[60];
    for (int32_t i = 0; i < 60; i++)
        y[i] = (groups[i] = i / 3) < 2;
    for (int seed = 0; seed < 20; seed++) {
        char options[32];
        snprintf(options, sizeof options, "seed=%d test=0.1", seed);
        mlc_dataset **parts = split_of(with_groups(labelled(y, 60), groups), false, options);
        assert_true(tally(parts[0], y, 2)[1] == 3 && tally(parts[2], y, 2)[1] == 3);
    }
}

TEST(as_many_folds_as_groups_hold_one_each) {
    const int32_t groups[] = {7, 7, 7, 7, 7, 7, -2, 9, 9}, y[] = {0, 0, 0, 0, 0, 0, 1, 2, 2};
    const mlc_dataset *data = with_groups(labelled(y, 9), groups);
    size_t product = 1;
    for (size_t f = 0; f < 3; f++)
        product *= count_of(fold_of(data, f, "folds=all stratify=true").held);
    assert_int_equal(product, 6 * 1 * 2);
}

TEST(a_fit_holds_out_whole_groups_for_validation) {
    double x[20];
    int32_t groups[20];
    for (int32_t i = 0; i < 20; i++)
        x[i] = ldexp(1, i), groups[i] = i / 2;
    const mlc_model *model =
        fitted_to(with_groups(dataset_of(mlc_vector_f64(x, 20), mlc_vector_f64(x, 20)), groups),
                  "linear", "optimizer=adam epochs=1 validation_fraction=0.2", "standardize");
    const long long seen = llround(16 * *tensor_of(model, "standardize1.mean"));
    assert_int_equal(seen & 0x55555, seen >> 1 & 0x55555);
}

/* The cuts are those of scikit-learn's KFold and TimeSeriesSplit. */
TEST(splits_in_order_cut_runs_of_rows) {
    const mlc_dataset *data = unlabelled(23);
    const size_t cuts[] = {0, 6, 12, 18, 23};
    for (size_t f = 0; f < 4; f++) {
        is_run(fold_of(data, f, "split=consecutive folds=4").held, cuts[f], cuts[f + 1]);
        const fold sides = fold_of(data, f, "split=forward folds=4 gap=2");
        is_run(sides.train, 0, 5 + 4 * f);
        is_run(sides.held, 7 + 4 * f, 11 + 4 * f);
    }
    mlc_dataset **parts = split_of(unlabelled(20), true, "split=forward gap=1 test=0.25");
    is_run(parts[0], 0, 10);
    is_run(parts[1], 11, 14);
    is_run(parts[2], 15, 20);
}

TEST(forward_splits_count_in_groups) {
    int32_t days[] = {5, 5, 5, 6, 7, 7, 8, 8, 8, 9};
    const mlc_dataset *data = with_groups(unlabelled(10), days);
    const fold sides = fold_of(data, 0, "split=forward folds=2 gap=1");
    is_run(sides.train, 0, 4);
    is_run(sides.held, 6, 9);
    days[8] = 6;
    mlc_dataset *train, *held;
    fails(mlc_dataset_fold(&train, &held, data, 0, "split=forward folds=2", &fault), MLC_ERROR_DATA,
          "row 8 returns to an earlier group");
}

TEST(a_subset_is_split_as_its_own_rows) {
    is_run(split_of(range_of(unlabelled(30), 10, 10), false, "split=forward")[2], 18, 20);
}

TEST(what_cannot_be_split_is_named) {
    const double x[] = {0, 0, 1, 1.5}, weights[] = {1, 1, 0, 1};
    const int32_t pairs[] = {0, 0, 1, 1};
    const mlc_array values = mlc_vector_f64(x, 4);
    const mlc_dataset *data = dataset_of(values, values);
    mlc_dataset *a, *b, *c;
    const struct {
        const mlc_dataset *data;
        const char *options;
        mlc_status status;
        const char *words;
    } cases[] = {
        {data, "", MLC_ERROR_DATA, "5 folds need at least 5 rows, not 4"},
        {data, "folds=4 split=forward", MLC_ERROR_DATA, "4 folds need at least 5 rows"},
        {with_weights(unlabelled(4), weights), "folds=4", MLC_ERROR_DATA, "3 of positive weight"},
        {with_groups(unlabelled(4), pairs), "folds=3", MLC_ERROR_DATA, "3 groups, not 2"},
        {data, "folds=2 split=forward gap=2", MLC_ERROR_DATA, "gap=2 leaves none"},
        {data, "folds=2 stratify=true", MLC_ERROR_DATA, "y is 1.5 at row 3"},
        {unlabelled(9), "stratify=true", MLC_ERROR_OPTION, "one column of class labels"},
        {unlabelled(10001), "folds=all", MLC_ERROR_OPTION, "the limit is 10000"},
        {data, "grouped=true", MLC_ERROR_OPTION, "no groups"},
        {data, "gap=1", MLC_ERROR_OPTION, "gap has no effect with split=shuffled"},
        {data, "split=forward seed=1", MLC_ERROR_OPTION, "seed has no effect with split=forward"},
        {data, "test=0.1", MLC_ERROR_OPTION, "test has no effect"},
        {data, "fold=2", MLC_ERROR_OPTION, "did you mean folds?"},
        {stream_of(data, 2), "", MLC_ERROR_ARGUMENT, "a stream cannot be split"},
        {NULL, "", MLC_ERROR_ARGUMENT, "NULL"},
    };
    for (size_t k = 0; k < COUNT(cases); k++) {
        fails(mlc_dataset_fold(&a, &b, cases[k].data, 0, cases[k].options, &fault), cases[k].status,
              cases[k].words);
        assert_true(!a && !b);
    }
    fails(mlc_dataset_fold(&a, &b, data, -1, "folds=2", &fault), MLC_ERROR_ARGUMENT, "0 to 1");
    fails(mlc_dataset_split(&a, &b, &c, data, "test=0.7 validation=0.3", &fault), MLC_ERROR_OPTION,
          "no rows to train on");
    fails(mlc_dataset_split(&a, NULL, &c, data, "validation=0.3", &fault), MLC_ERROR_OPTION,
          "no effect");
    fails(mlc_dataset_split(&a, NULL, NULL, data, NULL, &fault), MLC_ERROR_ARGUMENT, "both NULL");
    fails(mlc_dataset_split(&a, &b, &c, unlabelled(2), NULL, &fault), MLC_ERROR_DATA, "3 rows");
    fails(mlc_dataset_split(&a, &b, &c, labelled(pairs, 4), NULL, &fault), MLC_ERROR_DATA,
          "stratify=false");
    assert_true(!a && !b && !c);
}

TEST(whole_quantities_favour_no_row_and_common_values_keep_their_share) {
    enum { ROWS = 40, SEEDS = 1000 };
    int32_t y[ROWS];
    for (int32_t i = 0; i < ROWS; i++) /* 20, 12, 4, 2, 1 and 1 rows */
        y[i] = (i >= 20) + (i >= 32) + (i >= 36) + (i >= 38) + (i >= 39);
    const mlc_dataset *data = labelled(y, ROWS);
    double times[3][ROWS] = {0};
    for (int seed = 0; seed < SEEDS; seed++) {
        char options[32];
        snprintf(options, sizeof options, "seed=%d", seed);
        mlc_dataset **parts = split_of(data, true, options);
        parts[0] = fold_of(data, 0, options).held;
        for (size_t p = 0; p < 3; p++) {
            assert_true(count_of(parts[p]) == 8 && tally(parts[p], y, 6)[0] == 4);
            const int64_t *rows = rows_of(parts[p]);
            for (size_t i = 0; i < 8; i++)
                times[p][rows[i]]++;
        }
    }
    for (size_t p = 0; p < 3; p++)
        for (size_t i = 0; i < ROWS; i++)
            near(times[p][i], 200, 51);
}

TEST(many_small_values_keep_the_share_but_few_are_classes_on_both_sides) {
    int32_t y[100];
    double labels[100];
    for (int32_t i = 0; i < 100; i++)
        y[i] = i / 2, labels[i] = (i < 2) + (i < 5);
    assert_int_equal(count_of(split_of(labelled(y, 100), false, NULL)[2]), 20);
    const mlc_array floats = mlc_vector_f64(labels, 100);
    const size_t *tested = tally(split_of(dataset_of(floats, floats), false, NULL)[2], NULL, 100);
    assert_true(tested[0] + tested[1] == 1 && tested[2] + tested[3] + tested[4] == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_fifth_of_sorted_rows_holds_each_class),
        TIDY(rounding_each_class_keeps_the_total),
        TIDY(a_rare_class_goes_to_training_first_and_then_to_the_test),
        TIDY(whole_numbers_that_seldom_repeat_are_not_classes),
        TIDY(each_row_is_as_likely_to_be_held_as_another),
        TIDY(folds_cover_the_present_rows_evenly_and_class_by_class),
        TIDY(groups_stay_whole_and_classes_stay_balanced),
        TIDY(a_class_in_two_groups_is_on_both_sides),
        TIDY(as_many_folds_as_groups_hold_one_each),
        TIDY(a_fit_holds_out_whole_groups_for_validation),
        TIDY(splits_in_order_cut_runs_of_rows),
        TIDY(forward_splits_count_in_groups),
        TIDY(a_subset_is_split_as_its_own_rows),
        TIDY(what_cannot_be_split_is_named),
        TIDY(whole_quantities_favour_no_row_and_common_values_keep_their_share),
        TIDY(many_small_values_keep_the_share_but_few_are_classes_on_both_sides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
