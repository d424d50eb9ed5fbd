/* Every kind gives the same answer whatever form its rows come in. */
#include "models/kind.h"
#include "support.h"

enum { ROWS = 150, COLUMNS = 6, CLASSES = 3 };

typedef struct {
    const char *kind, *options;
    bool is_exact; /* its answer depends on the weighted rows alone, not on their order */
} recipe;

/* Each kind must be here. Descent keeps to the order of the rows, in batches that divide a chunk.
 */
static const recipe recipes[] = {
    {"linear", "", true},
    {"linear", "l2=3 intercept=false", true},
    {"linear", "l1=20 l2=1", true},
    {"linear", "loss=quantile quantile=0.7", true},
    {"linear", "loss=huber", true},
    {"linear", "optimizer=sgd learning_rate=0.01 batch_size=all epochs=20", true},
    {"logistic", "", true},
    {"logistic", "l2=0", true},
    {"logistic", "l1=2 l2=0", true},
    {"logistic", "multiclass=one_vs_all class_weight=balanced", true},
    {"logistic", "optimizer=lbfgs", true},
    {"perceptron", "shuffle=false epochs=3", false},
    {"adaline", "learning_rate=0.01 shuffle=false batch_size=5 epochs=3", false},
    {"gaussian", "", true},
    {"gaussian", "covariance=separate shrinkage=0.1", true},
    {"naive_bayes", "", true},
    {"naive_bayes", "distribution=bernoulli", true},
    {"naive_bayes", "distribution=multinomial", true},
    {"kmeans", "clusters=3 init=given tolerance=0", true},
    {"network", "precision=float64 shuffle=false batch_size=5 epochs=3", false},
};

/* The classes overlap, and a third of the values are 0. A quantity is the class with some noise. */
typedef struct {
    const recipe *how;
    double *x, *y;
    mlc_dataset *data;
} problem;

static mlc_dataset *dense_of(const double *x, const double *y, size_t rows) {
    return dataset_of(mlc_matrix_f64(x, (int64_t)rows, COLUMNS), mlc_vector_f64(y, (int64_t)rows));
}

static void for_each_recipe(void (*check)(const problem *)) {
    for (const recipe *how = recipes; how < recipes + COUNT(recipes); how++) {
        const bool classifies =
            ((const mlc_kind *)mlc_component_find(mlc_kinds, mlc_text_of(how->kind)))->classifies;
        problem self = {how, normals(ROWS * COLUMNS), normals(ROWS), NULL};
        for (size_t i = 0; i < ROWS; i++) {
            self.y[i] = (double)(i % CLASSES) + (classifies ? 0 : self.y[i]);
            for (size_t j = 0; j < COLUMNS; j++) {
                double *value = &self.x[i * COLUMNS + j];
                *value = uniform() < 1.0 / 3 ? 0 : fabs(*value + (j % CLASSES == i % CLASSES));
            }
        }
        self.data = dense_of(self.x, self.y, ROWS);
        print_message("%s %s\n", how->kind, how->options);
        check(&self);
    }
}

static mlc_model *fit(const problem *self, const mlc_dataset *data, const char *more) {
    const bool layered = strcmp(self->how->kind, "network") == 0;
    mlc_model *model = model_of(self->how->kind, self->how->options,
                                layered ? "dense units=20 activation=tanh; dense" : "");
    ok(mlc_model_set(model, more, &fault));
    if (strstr(self->how->options, "init=given")) {
        ok(mlc_model_build(model, 1, (int64_t[]){COLUMNS}, &fault));
        set_tensor(model, "centres", self->x);
    }
    ok(mlc_model_fit(model, data, NULL, &fault));
    return model;
}

static double *scores_of(const mlc_model *model, const mlc_dataset *data) {
    const mlc_array output =
        mlc_matrix_f64(zeros(ROWS * CLASSES, sizeof(double)), ROWS, mlc_model_outputs(model));
    ok(mlc_model_predict_scores(model, data, &output, &fault));
    return output.data;
}

static void agree(const problem *self, const mlc_dataset *a, const mlc_dataset *b) {
    all_near(scores_of(fit(self, a, ""), self->data), scores_of(fit(self, b, ""), self->data),
             ROWS * CLASSES, 1e-6);
}

static void weigh_or_repeat(const problem *self) {
    double *x = zeros(2 * ROWS * COLUMNS, sizeof *x), *y = zeros(2 * ROWS, sizeof *y);
    double *spoilt = memcpy(normals(ROWS * COLUMNS), self->x, ROWS * COLUMNS * sizeof *x);
    double *weights = normals(ROWS);
    size_t count = 0;
    for (size_t i = 0; i < ROWS; i++) {
        const size_t times = between(0, self->how->is_exact ? 2 : 1);
        weights[i] = (double)times;
        spoilt[i * COLUMNS] = times ? spoilt[i * COLUMNS] : NAN;
        for (size_t k = 0; k < times; k++, count++) {
            memcpy(x + count * COLUMNS, self->x + i * COLUMNS, COLUMNS * sizeof *x);
            y[count] = self->y[i];
        }
    }
    agree(self, with_weights(dense_of(spoilt, self->y, ROWS), weights), dense_of(x, y, count));
}

TEST(a_weight_of_2_is_a_repeated_row_and_of_0_an_absent_one) {
    for_each_recipe(weigh_or_repeat);
}

static void choose_or_copy(const problem *self) {
    double *x = normals(ROWS * COLUMNS), *y = normals(ROWS);
    int64_t *rows = zeros(ROWS, sizeof *rows);
    for (size_t i = 0; i < ROWS; i++) {
        rows[i] = (int64_t)between(0, ROWS - 1);
        memcpy(x + i * COLUMNS, self->x + rows[i] * COLUMNS, COLUMNS * sizeof *x);
        y[i] = self->y[rows[i]];
    }
    const mlc_dataset *subset = subset_of(self->data, rows, ROWS), *copy = dense_of(x, y, ROWS);
    agree(self, subset, copy);
    const mlc_model *model = fit(self, copy, "");
    all_near(scores_of(model, subset), scores_of(model, copy), ROWS * CLASSES, 1e-12);
}

TEST(a_subset_is_a_copy_of_its_rows) {
    for_each_recipe(choose_or_copy);
}

static void sparse_or_dense(const problem *self) {
    const mlc_dataset *sparse = sparse_of(self->x, ROWS, COLUMNS, mlc_vector_f64(self->y, ROWS));
    agree(self, sparse, self->data);
    const mlc_model *model = fit(self, self->data, "");
    all_near(scores_of(model, sparse), scores_of(model, self->data), ROWS * CLASSES, 1e-11);
}

TEST(sparse_rows_are_dense_rows) {
    for_each_recipe(sparse_or_dense);
}

static void stream_or_hold(const problem *self) {
    const mlc_dataset *sparse = sparse_of(self->x, ROWS, COLUMNS, mlc_vector_f64(self->y, ROWS));
    agree(self, stream_of(self->data, 35), self->data);
    agree(self, stream_of(sparse, 20), self->data);
    const mlc_model *model = fit(self, self->data, "");
    near(loss_of(model, stream_of(self->data, 7)), loss_of(model, self->data), 1e-12);
}

TEST(a_stream_is_its_rows_in_memory) {
    for_each_recipe(stream_or_hold);
}

static void turn_or_round(const problem *self) {
    double *turned = normals(ROWS * COLUMNS);
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        turned[i % COLUMNS * ROWS + i / COLUMNS] = self->x[i];
    const mlc_array by_columns = {turned, MLC_F64, 2, {ROWS, COLUMNS}, {1, ROWS}};
    agree(self, dataset_of(by_columns, mlc_vector_f64(self->y, ROWS)), self->data);
    all_near(scores_of(fit(self, self->data, "precision=float32"), self->data),
             scores_of(fit(self, self->data, ""), self->data), ROWS * CLASSES, 1e-3);
}

TEST(layout_and_precision_change_only_the_rounding) {
    for_each_recipe(turn_or_round);
}

/* Serves the rows in chunks of 50, but fails on call number `fatal`. */
typedef struct {
    const problem *rows;
    size_t calls, fatal;
} frail;

static mlc_status next_or_fail(mlc_dataset **chunk, int64_t index, void *user, mlc_error *error) {
    frail *self = user;
    if (++self->calls == self->fatal) {
        (void)snprintf(error->message, sizeof error->message, "the disk is gone");
        return MLC_ERROR_FILE;
    }
    if (index * 50 >= ROWS)
        return MLC_OK;
    const mlc_array x = mlc_matrix_f64(self->rows->x + index * 50 * COLUMNS, 50, COLUMNS);
    const mlc_array y = mlc_vector_f64(self->rows->y + index * 50, 50);
    return mlc_dataset_new(chunk, &x, &y, error);
}

static void fail_each_call(const problem *self) {
    frail source = {self, 0, 0};
    mlc_dataset *stream;
    ok(mlc_dataset_new_stream(&stream, next_or_fail, &source, &fault));
    mlc_model *model = fit(self, kept_dataset(stream), "");
    const mlc_model *before = clone_of(model);
    for (source.fatal = 1;; source.fatal += 1 + source.fatal / 16) {
        source.calls = 0;
        const mlc_status status = mlc_model_fit(model, stream, NULL, &fault);
        if (source.calls < source.fatal) {
            ok(status);
            break;
        }
        fails(status, MLC_ERROR_FILE, "the disk is gone");
        assert_int_equal(source.calls, source.fatal);
        assert_true(same_bits(model, before));
    }
    assert_true(source.fatal > 8);
}

TEST(a_stream_that_fails_at_any_point_leaves_the_model_as_it_was) {
    for_each_recipe(fail_each_call);
}

TEST(every_kind_has_a_recipe) {
    for (const mlc_component *const *kind = mlc_kinds; *kind; kind++) {
        size_t count = 0;
        for (size_t i = 0; i < COUNT(recipes); i++)
            count += strcmp(recipes[i].kind, (*kind)->name) == 0;
        assert_int_not_equal(count, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_weight_of_2_is_a_repeated_row_and_of_0_an_absent_one),
        TIDY(a_subset_is_a_copy_of_its_rows),
        TIDY(sparse_rows_are_dense_rows),
        TIDY(a_stream_is_its_rows_in_memory),
        TIDY(layout_and_precision_change_only_the_rounding),
        TIDY(a_stream_that_fails_at_any_point_leaves_the_model_as_it_was),
        TIDY(every_kind_has_a_recipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
