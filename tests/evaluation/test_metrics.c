/* Metrics on arrays and on models. */
#include "evaluation/metric.h"
#include "support.h"

#include <float.h>

#define VECTOR(...)                                                                                \
    mlc_vector_f64((double[]){__VA_ARGS__}, (int64_t)COUNT(((double[]){__VA_ARGS__})))

static const mlc_array none;

static mlc_status try_metric(double *value, const char *metric, mlc_array truth,
                             mlc_array predicted, mlc_array weights, mlc_array classes) {
    return mlc_metric(value, metric, &truth, &predicted, weights.data ? &weights : NULL,
                      classes.data ? &classes : NULL, &fault);
}

static double weighted(const char *metric, mlc_array truth, mlc_array predicted, mlc_array weights,
                       mlc_array classes) {
    double value = NAN;
    ok(try_metric(&value, metric, truth, predicted, weights, classes));
    return value;
}

static double plain(const char *metric, mlc_array truth, mlc_array predicted) {
    return weighted(metric, truth, predicted, none, none);
}

static void refused(const char *metric, mlc_array truth, mlc_array predicted, mlc_status status,
                    const char *words) {
    fails(try_metric(&(double){0}, metric, truth, predicted, none, none), status, words);
}

static double score_of(const mlc_model *model, const mlc_dataset *data, const char *metric) {
    double score = NAN;
    ok(mlc_model_score(model, data, metric, &score, &fault));
    return score;
}

static mlc_array in_columns(mlc_array vector, int64_t columns) {
    return mlc_matrix_f64(vector.data, vector.shape[0] / columns, columns);
}

/* The figures are scikit-learn 1.9's, with multi_class="ovr". */
TEST(values_equal_a_peers) {
    const mlc_array weights = VECTOR(1, 2, 0.5, 3, 1, 1.5), truth = VECTOR(0, 1, 2, 0, 1, 1);
    const mlc_array labels = VECTOR(0, 2, 2, 1, 1, 3);
    const mlc_array chances =
        in_columns(VECTOR(.5, .3, .2, .2, .3, .5, .1, .1, .8, .2, .6, .2, .3, .4, .3, 1, 0, 0), 3);
    const mlc_array answers = in_columns(VECTOR(1, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 1), 2);
    const mlc_array guesses = in_columns(VECTOR(1, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0), 2);
    const struct {
        const char *metric;
        mlc_array truth, predicted;
        double wanted;
    } cases[] = {
        {"mse", truth, labels, 1.2222222222222223},
        {"mse", answers, guesses, 0.2777777777777778},
        {"rmse", truth, labels, 1.1055415967851334},
        {"rmse", answers, guesses, 0.5270462766947299},
        {"mae", truth, labels, 0.8888888888888888},
        {"mae", answers, guesses, 0.2777777777777778},
        {"r2", truth, labels, -2.5044247787610625},
        {"r2", answers, guesses, -0.2548076923076923},
        {"accuracy", truth, labels, 0.2777777777777778},
        {"accuracy", answers, guesses, 0.4444444444444444},
        {"precision", truth, labels, 0.3625},
        {"precision average=weighted", truth, labels, 0.5805555555555555},
        {"precision average=micro", answers, guesses, 0.8235294117647058},
        {"recall", truth, labels, 0.3680555555555556},
        {"recall average=weighted", truth, labels, 0.2777777777777778},
        {"recall average=micro", answers, guesses, 0.6666666666666666},
        {"f1", truth, labels, 0.242156862745098},
        {"f1 average=weighted", truth, labels, 0.31394335511982574},
        {"f1 average=micro", answers, guesses, 0.7368421052631579},
        {"f1", answers, guesses, 0.7076923076923077},
        {"log_loss", truth, chances, 7.002527679746789},
        {"roc_auc", truth, chances, 0.5242798353909465},
        {"roc_auc", answers, guesses, 0.6923076923076923},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        near(weighted(cases[i].metric, cases[i].truth, cases[i].predicted, weights, none),
             cases[i].wanted, 1e-14);
}

/* Predictions [rows, 3] of the kind that `need` names, in the first column if one will do. */
static void draw_rows(double *truth, double *predicted, size_t rows, mlc_need need) {
    for (size_t i = 0; i < rows; i++) {
        double *row = predicted + 3 * i;
        truth[i] = (double)between(0, 2);
        row[0] = (double)between(0, 2) / (need > MLC_NEEDS_LABELS ? 4 : 1);
        row[1] = uniform() / 2;
        row[2] = 1 - row[0] - row[1];
    }
}

static mlc_array view_for(mlc_need need, const double *predicted, size_t rows) {
    mlc_array view = mlc_matrix_f64(predicted, (int64_t)rows, 3);
    view.shape[1] = need > MLC_NEEDS_LABELS ? 3 : 1;
    return view;
}

TEST(a_weight_repeats_a_row_or_removes_it) {
    enum { ROWS = 1700 };
    seed_random(1);
    for (const mlc_component *const *metric = mlc_metrics; *metric; metric++) {
        const mlc_need need = ((const mlc_metric_type *)*metric)->need;
        if (need == MLC_NEEDS_MODEL)
            continue;
        static double truth[ROWS], predicted[3 * ROWS], copies[2 * ROWS], copied[6 * ROWS];
        static uint8_t weights[ROWS];
        size_t count = 0;
        draw_rows(truth, predicted, ROWS, need);
        for (size_t i = 0; i < ROWS; i++) {
            weights[i] = (uint8_t)(i < 600 ? 0 : between(i > 1000, 2));
            for (int copy = 0; copy < weights[i]; copy++) {
                memcpy(copied + 3 * count, predicted + 3 * i, 3 * sizeof *copied);
                copies[count++] = truth[i];
            }
            if (!weights[i])
                truth[i] = predicted[3 * i] = NAN;
        }
        near(weighted((*metric)->name, mlc_vector_f64(truth, ROWS), view_for(need, predicted, ROWS),
                      mlc_vector_u8(weights, ROWS), none),
             plain((*metric)->name, mlc_vector_f64(copies, (int64_t)count),
                   view_for(need, copied, count)),
             1e-13);
    }
}

TEST(several_targets_match_a_plain_loop_in_either_layout) {
    seed_random(4);
    for (int trial = 0; trial < 12; trial++) {
        const size_t rows = between(2, 1200), columns = between(1, 50);
        double *y = normals(rows * columns), *p = normals(rows * columns), *w = normals(rows);
        mlc_array truth = mlc_matrix_f64(y, (int64_t)rows, (int64_t)columns), predicted = truth;
        predicted.data = p;
        if (trial & 1)
            truth.strides[0] = 1, truth.strides[1] = (int64_t)rows;
        if (trial & 2)
            predicted.strides[0] = 1, predicted.strides[1] = (int64_t)rows;
        double weight = 0, r2 = 1, rmse = 0, mae = 0;
        for (size_t i = 0; i < rows; i++)
            weight += w[i] = trial & 4 && i > 1 ? fmax(w[i], 0) : fabs(w[i]);
        for (size_t j = 0; j < columns; j++) {
            double sum = 0, squares = 0, missed = 0;
            for (size_t i = 0; i < rows; i++) {
                const double value = y[trial & 1 ? j * rows + i : i * columns + j];
                const double miss = value - p[trial & 2 ? j * rows + i : i * columns + j];
                sum += w[i] * value;
                squares += w[i] * value * value;
                missed += w[i] * miss * miss;
                mae += w[i] * fabs(miss) / weight / (double)columns;
            }
            r2 -= missed / (squares - sum * sum / weight) / (double)columns;
            rmse += sqrt(missed / weight) / (double)columns;
        }
        const mlc_array weights = mlc_vector_f64(w, (int64_t)rows);
        near(weighted("r2", truth, predicted, weights, none), r2, 1e-12);
        near(weighted("rmse", truth, predicted, weights, none), rmse, 1e-12);
        near(weighted("mae", truth, predicted, weights, none), mae, 1e-12);
    }
}

TEST(the_area_is_the_share_of_pairs_in_order) {
    seed_random(2);
    for (int trial = 0; trial < 20; trial++) {
        const size_t rows = between(2, 700);
        double *scores = normals(rows), *truth = normals(rows), won = 0, pairs = 0;
        for (size_t i = 0; i < rows; i++) {
            truth[i] = i < 2 ? (double)i : truth[i] + scores[i] > 0;
            scores[i] = trial % 2 ? round(scores[i]) : scores[i]; /* ties, also of 0 with -0 */
        }
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < rows && truth[i] == 1; j++) {
                won += (1 - truth[j]) * (scores[i] == scores[j] ? 0.5 : scores[i] > scores[j]);
                pairs += 1 - truth[j];
            }
        near(plain("roc_auc", mlc_vector_f64(truth, (int64_t)rows),
                   mlc_vector_f64(scores, (int64_t)rows)),
             won / pairs, 1e-15);
    }
}

TEST(types_strides_and_huge_labels_change_nothing) {
    const int64_t big = INT64_C(1) << 60;
    const mlc_array truth = mlc_vector_i64((int64_t[]){big, big + 1, big + 1, big + 1}, 4);
    mlc_array backwards = mlc_vector_i64((int64_t[]){big, big + 1, big, big} + 3, 4);
    backwards.strides[0] = -1;
    near(plain("accuracy", truth, backwards), 0.5, 0);
    near(plain("recall", truth, backwards), 1.0 / 3, 1e-16);
    near(plain("recall positive=1152921504606846976", truth, backwards), 1, 0);
    near(plain("roc_auc", truth, mlc_vector_i32((int32_t[]){2, 1, 3, 4}, 4)), 2.0 / 3, 1e-16);
    const mlc_array bytes = mlc_vector_u8((uint8_t[]){0, 255}, 2);
    near(plain("mae", bytes, mlc_vector_f32((float[]){0.5F, 255}, 2)), 0.25, 0);
    near(plain("log_loss", bytes, mlc_vector_f32((float[]){1, 0}, 2)), 23 * log(2), 1e-14);
}

TEST(sums_stay_accurate) {
    enum { ROWS = 1 << 20 };
    mlc_array tenths = VECTOR(0.1), naught = VECTOR(0);
    tenths.shape[0] = naught.shape[0] = ROWS;
    tenths.strides[0] = naught.strides[0] = 0;
    near(plain("mae", tenths, naught), 0.1, 1e-15);
    refused("r2", tenths, naught, MLC_ERROR_DATA, "column 0 of y does not vary");
    near(plain("r2", VECTOR(1e15, 1e15 + 1, 1e15 + 3), VECTOR(1e15, 1e15 + 2, 1e15 + 3)),
         1 - 3.0 / 14, 1e-15);
}

TEST(the_positive_class_is_the_larger_of_two) {
    near(plain("recall", VECTOR(7, 7, -1), VECTOR(7, -1, -1)), 0.5, 0);
    near(plain("recall positive=-1", VECTOR(7, 7, -1), VECTOR(7, -1, -1)), 1, 0);
    near(plain("recall positive=1", VECTOR(1, 1, 2, 3), VECTOR(1, 3, 2, 3)), 0.5, 0);
    near(plain("precision", VECTOR(0, 1), VECTOR(0, 0)), 0, 0);
    near(plain("f1", VECTOR(1, 1), VECTOR(1, 1)), 1, 0);
    /* A third class is listed, so this is the mean over the two that occur. */
    near(weighted("recall", VECTOR(7, 7, 1), VECTOR(7, 1, 1), none, VECTOR(1, 4, 7)), 0.75, 0);
}

TEST(listed_classes_name_the_columns) {
    const mlc_array chances = in_columns(VECTOR(.5, .25, .25, .125, .125, .75), 3);
    const mlc_array classes = VECTOR(9, 4, 6), one_hot = in_columns(VECTOR(0, 1, 0, 1, 0, 0), 3);
    near(weighted("log_loss", VECTOR(4, 9), chances, none, classes), log(32) / 2, 1e-15);
    near(weighted("log_loss", one_hot, chances, none, classes), log(32) / 2, 1e-15);
    near(weighted("log_loss", VECTOR(4, 5), chances, none, classes), 27 * log(2), 1e-14);
    near(weighted("roc_auc", VECTOR(4, 6), chances, none, classes), 1, 0);
    near(weighted("roc_auc", VECTOR(4, 5), chances, none, classes), 0.75, 0);
    near(weighted("roc_auc", VECTOR(4, 9), VECTOR(1, 0), none, VECTOR(9, 4)), 1, 0);
    double value;
    fails(try_metric(&value, "roc_auc", VECTOR(4, 4), chances, none, classes), MLC_ERROR_DATA,
          "only one class, 4");
    fails(try_metric(&value, "roc_auc", VECTOR(5, 5), chances, none, classes), MLC_ERROR_DATA,
          "only one class, 5");
    fails(try_metric(&value, "log_loss", chances, chances, none, classes), MLC_ERROR_DATA,
          "y is 0.5 at row 0, column 0; expected a single 1");
    fails(try_metric(&value, "f1", VECTOR(4), VECTOR(4), none, VECTOR(4, 4)), MLC_ERROR_DATA,
          "holds 4 twice");
    refused("log_loss", VECTOR(4, 9), chances, MLC_ERROR_DATA, "y has 2 classes; `classes`");
}

TEST(the_confusion_matrix_has_a_row_for_each_true_class) {
    const mlc_array truth = VECTOR(7, -1, 7, 7), predicted = VECTOR(7, 7, 3, 3);
    int64_t counts[9];
    double sums[9];
    const mlc_array whole = mlc_matrix_i64(counts, 3, 3), real = mlc_matrix_f64(sums, 3, 3);
    ok(mlc_confusion_matrix(&whole, &truth, &predicted, NULL, NULL, &fault));
    assert_memory_equal(counts, ((int64_t[]){0, 0, 1, 0, 0, 0, 0, 2, 1}), sizeof counts);
    const mlc_array weights = VECTOR(0.5, 2, 0, 1), order = VECTOR(7, 3, -1),
                    few = VECTOR(7, 0, -1);
    ok(mlc_confusion_matrix(&real, &truth, &predicted, &weights, &order, &fault));
    all_near(sums, ((double[]){0.5, 1, 0, 0, 0, 0, 2, 0, 0}), 9, 0);
    fails(mlc_confusion_matrix(&whole, &truth, &predicted, &weights, NULL, &fault),
          MLC_ERROR_ARGUMENT, "type f64");
    fails(mlc_confusion_matrix(&real, &truth, &predicted, NULL, &few, &fault), MLC_ERROR_DATA,
          "the prediction is 3 at row 2");
    fails(mlc_confusion_matrix(&real, &truth, &truth, NULL, NULL, &fault), MLC_ERROR_ARGUMENT,
          "expected [2, 2]");
}

TEST(what_is_undefined_or_wrong_is_named) {
    const mlc_array pair = VECTOR(0, 1), three = VECTOR(0, 1, 2), noes = VECTOR(0, 0);
    refused("auc", pair, pair, MLC_ERROR_OPTION, "unknown metric \"auc\"");
    refused("loss", pair, pair, MLC_ERROR_OPTION, "needs a model");
    refused("mse average=macro", pair, pair, MLC_ERROR_OPTION, "no effect with metric=mse");
    refused("f1 average=macro positive=1", pair, pair, MLC_ERROR_OPTION, "positive has no effect");
    refused("f1 positive=yes", pair, pair, MLC_ERROR_OPTION, "expected a whole number");
    refused("f1 average=binary", three, three, MLC_ERROR_DATA, "finds 3; name one");
    refused("f1", noes, noes, MLC_ERROR_DATA, "no row of y has the positive label, 1");
    refused("recall", noes, pair, MLC_ERROR_DATA, "no row of y has the positive label, 1");
    refused("roc_auc", noes, pair, MLC_ERROR_DATA, "only one class, 0");
    refused("roc_auc", pair, VECTOR(1, NAN), MLC_ERROR_DATA, "the prediction is nan at row 1");
    refused("accuracy", pair, VECTOR(0, 0.9), MLC_ERROR_DATA, "0.9 at row 1");
    refused("log_loss", pair, VECTOR(0, 1.5), MLC_ERROR_DATA, "expected a probability");
    refused("log_loss", pair, in_columns(VECTOR(1, 0, 1, 1), 2), MLC_ERROR_DATA, "row 1 sum to 2");
    refused("mse", VECTOR(0, INFINITY), pair, MLC_ERROR_DATA, "y is inf at row 1");
    refused("mse", VECTOR(0, 1e200), pair, MLC_ERROR_DATA, "overflow");
    refused("mse", pair, three, MLC_ERROR_ARGUMENT, "expected [2, 1]");
    refused("mse", pair, in_columns(VECTOR(1, 0, 1, 1), 2), MLC_ERROR_ARGUMENT, "2 values in a");
    const mlc_array weights[] = {VECTOR(1, -1), VECTOR(1, NAN), VECTOR(1, INFINITY), noes};
    for (const mlc_component *const *metric = mlc_metrics; metric[1]; metric++)
        for (size_t i = 0; i < COUNT(weights); i++)
            fails(try_metric(&(double){0}, (*metric)->name, pair, pair, weights[i], none),
                  MLC_ERROR_DATA, i < 3 ? "the weight of row 1" : "every row has weight 0");
}

TEST(a_regressor_is_scored_on_the_rows_that_are_present) {
    const mlc_dataset *line = dataset_of(VECTOR(0, 1), VECTOR(0, 2));
    const mlc_model *model = fitted_to(line, "linear", "", "");
    const mlc_dataset *all = with_weights(
        dataset_of(VECTOR(1, NAN, 2, 3, NAN), VECTOR(3, NAN, 4, 9, 0)), (double[]){1, 0, 2, 1, 1});
    const mlc_dataset *some = subset_of(all, (int64_t[]){3, 1, 2, 0, 0}, 5);
    near(score_of(model, some, "mse"), 11.0 / 5, 1e-14);
    near(score_of(model, some, NULL), 1 - 11 / 25.2, 1e-14);
    near(score_of(model, stream_of(some, 2), "loss"), loss_of(model, some), 1e-14);
    double score;
    fails(mlc_model_score(model, all, "mse", &score, &fault), MLC_ERROR_DATA, "row 4");
    fails(mlc_model_score(model, some, "f1", &score, &fault), MLC_ERROR_STATE, "a classifier");
    fails(mlc_model_score(model, stream_of(some, 2), "r2", &score, &fault), MLC_ERROR_ARGUMENT,
          "a stream cannot");
    fails(mlc_model_score(model_of("linear", "", ""), some, NULL, &score, &fault), MLC_ERROR_STATE,
          "");
}

TEST(a_classifier_is_scored_even_on_a_label_that_it_never_saw) {
    const mlc_dataset *train = dataset_of(VECTOR(-2, -1, 1, 2), VECTOR(3, 3, 8, 8));
    const mlc_model *model = fitted_to(train, "logistic", "l2=1", "");
    near(score_of(model, train, "log_loss"), loss_of(model, train), 1e-14);
    /* These probabilities are all 1, but their margins still differ. */
    near(score_of(model, dataset_of(VECTOR(100, 200), VECTOR(3, 8)), "roc_auc"), 1, 0);

    const mlc_dataset *test = dataset_of(VECTOR(-200, 200, 100), VECTOR(3, 8, 9));
    near(score_of(model, test, NULL), 2.0 / 3, 1e-15);
    near(score_of(model, test, "precision"), 0.5, 0);
    near(score_of(model, test, "recall average=macro"), 2.0 / 3, 1e-15);
    near(score_of(model, test, "roc_auc"), 2.5 / 3, 1e-15);
    near(score_of(model, test, "log_loss"), -log(DBL_EPSILON) / 3, 1e-14);
}

TEST(each_form_of_target_gets_the_predictions_that_suit_it) {
    enum { ROWS = 60 };
    seed_random(3);
    const mlc_array x = mlc_matrix_f64(normals(2 * ROWS), ROWS, 2);
    for (int64_t classes = 2; classes <= 3; classes++) {
        int32_t labels[ROWS], one_hot[3 * ROWS] = {0};
        for (int i = 0; i < ROWS; i++)
            one_hot[i * classes + (labels[i] = i % (int)classes)] = 1;
        const mlc_array y = mlc_vector_i32(labels, ROWS);
        const mlc_array wide = mlc_matrix_i32(one_hot, ROWS, classes);
        const mlc_dataset *data = dataset_of(x, wide);
        const mlc_model *model =
            fitted_to(data, "network", "loss=cross_entropy epochs=2 precision=float64", "dense");
        const mlc_array chances = mlc_matrix_f64(probabilities_of(model, data), ROWS, classes);
        near(score_of(model, data, "roc_auc"), plain("roc_auc", y, chances), 1e-15);
        near(score_of(model, data, "log_loss"), loss_of(model, data), 1e-14);
        near(score_of(model, data, "f1"), score_of(model, dataset_of(x, y), "f1"), 0);

        model = fitted_to(data, "network", "loss=binary_cross_entropy epochs=2", "dense");
        const mlc_array answers =
            mlc_matrix_f64(predictions_of(model, data, ROWS, (size_t)classes), ROWS, classes);
        near(score_of(model, data, NULL), plain("accuracy", wide, answers), 0);
    }
}

TEST(every_classifier_ranks_separate_classes_perfectly) {
    static const char *const kinds[] = {"logistic", "perceptron", "gaussian", "naive_bayes"};
    const mlc_array x =
        in_columns(VECTOR(9, 0, 8, 1, 9, 2, 0, 9, 1, 8, 2, 9, -9, -9, -8, -7, -7, -9), 2);
    const mlc_dataset *three = dataset_of(x, VECTOR(5, 5, 5, -1, -1, -1, 2, 2, 2));
    const mlc_dataset *sets[] = {range_of(three, 0, 6), three};
    for (size_t i = 0; i < 2 * COUNT(kinds); i++)
        near(score_of(fitted_to(sets[i % 2], kinds[i / 2], "", ""), sets[i % 2], "roc_auc"), 1, 0);

    double score;
    fails(
        mlc_model_score(fitted_to(three, "perceptron", "", ""), three, "log_loss", &score, &fault),
        MLC_ERROR_STATE, "no probabilities");
    const mlc_model *clusters = fitted_to(three, "kmeans", "clusters=3", "");
    near(score_of(clusters, three, NULL), loss_of(clusters, three), 0);
    fails(mlc_model_score(clusters, three, "accuracy", &score, &fault), MLC_ERROR_STATE,
          "\"loss\"");
}

TEST(the_default_follows_what_the_model_predicts) {
    const mlc_dataset *real = dataset_of(VECTOR(1, 2), VECTOR(0, 1));
    const mlc_dataset *whole = dataset_of(VECTOR(1, 2), mlc_vector_u8((uint8_t[]){0, 1}, 2));
    const struct {
        const char *kind, *options;
        const mlc_dataset *data;
        const char *wanted;
    } cases[] = {{"linear", "", whole, "r2"},
                 {"logistic", "", real, "accuracy"},
                 {"network", "", real, "r2"},
                 {"network", "", whole, "accuracy"},
                 {"network", "autoencoder=true", real, "loss"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        mlc_model *model = model_of(cases[i].kind, cases[i].options, i < 2 ? "" : "dense units=1");
        const char *metric;
        ok(mlc_metric_default(&metric, model, cases[i].data, &fault));
        assert_string_equal(metric, cases[i].wanted);
        ok(mlc_model_build_for(model, cases[i].data, &fault));
        near(score_of(model, cases[i].data, NULL), score_of(model, cases[i].data, metric), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(values_equal_a_peers),
        TIDY(a_weight_repeats_a_row_or_removes_it),
        TIDY(several_targets_match_a_plain_loop_in_either_layout),
        TIDY(the_area_is_the_share_of_pairs_in_order),
        TIDY(types_strides_and_huge_labels_change_nothing),
        TIDY(sums_stay_accurate),
        TIDY(the_positive_class_is_the_larger_of_two),
        TIDY(listed_classes_name_the_columns),
        TIDY(the_confusion_matrix_has_a_row_for_each_true_class),
        TIDY(what_is_undefined_or_wrong_is_named),
        TIDY(a_regressor_is_scored_on_the_rows_that_are_present),
        TIDY(a_classifier_is_scored_even_on_a_label_that_it_never_saw),
        TIDY(each_form_of_target_gets_the_predictions_that_suit_it),
        TIDY(every_classifier_ranks_separate_classes_perfectly),
        TIDY(the_default_follows_what_the_model_predicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
