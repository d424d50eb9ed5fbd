/* Fitted models of every kind, layer and transform, for the tests of predictors. */
#pragma once

#include "layers/specimens.h"
#include "models/kind.h"

enum { ROWS = 120, COLUMNS = 6 };

typedef struct {
    mlc_model *model;
    double *x; /* [ROWS][COLUMNS] */
    mlc_dataset *data;
    double tolerance;
} subject;

typedef struct {
    mlc_status (*of_model)(const mlc_model *, const mlc_dataset *, const mlc_array *, mlc_error *);
    mlc_status (*of_predictor)(mlc_predictor *, const mlc_array *, const mlc_array *, mlc_error *);
} verb;

static const verb verbs[] = {{mlc_model_predict, mlc_predictor_predict},
                             {mlc_model_predict_proba, mlc_predictor_predict_proba},
                             {mlc_model_predict_scores, mlc_predictor_predict_scores}};

static inline size_t columns_of(const mlc_model *model, verb asked) {
    const int64_t classes = mlc_model_classes(model, NULL);
    if (!classes || asked.of_model == mlc_model_predict_scores)
        return (size_t)mlc_model_outputs(model);
    return asked.of_model == mlc_model_predict ? 1 : (size_t)classes;
}

static inline mlc_array matrix_of(size_t rows, size_t columns) {
    return mlc_matrix_f64(zeros(rows * columns + 1, sizeof(double)), (int64_t)rows,
                          (int64_t)columns);
}

static inline mlc_predictor *predictor_of(const mlc_model *model) {
    mlc_predictor *predictor;
    ok(mlc_predictor_new(&predictor, model, &fault));
    return predictor;
}

/* x is never negative, and has zeros. y is one of `kinds` labels; or if the options name a loss for
 * them, so many columns of 0 and 1. */
static inline subject subject_in(const specimen *form, const char *kind, const char *options,
                                 const char *steps, size_t kinds) {
    const bool by_columns = strstr(options, "loss=mse") || strstr(options, "loss=binary");
    const size_t targets = by_columns ? kinds : 1;
    double *x = normals(ROWS * COLUMNS), *y = normals(ROWS * targets);
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        x[i] = i % COLUMNS ? fmax(0, x[i] + 1) * (double)(i % COLUMNS) : (double)between(0, 3);
    for (size_t i = 0; form->has_tokens && i < ROWS * COLUMNS; i++)
        x[i] = floor(x[i]);
    for (size_t i = 0; i < ROWS * targets; i++)
        y[i] = by_columns ? y[i] > 0 : (double)(i % kinds * 3);
    mlc_dataset *data =
        dataset_of(view_of(form, x, ROWS), strstr(options, "autoencoder")
                                               ? (mlc_array){0}
                                               : mlc_matrix_f64(y, ROWS, (int64_t)targets));
    const bool single =
        strstr(options, "float32") || (strcmp(kind, "network") == 0 && !strstr(options, "float64"));
    return (subject){fitted_to(data, kind, options, steps), x, data, single ? 1e-4 : 1e-10};
}

static inline subject subject_of(const char *kind, const char *options, const char *steps,
                                 size_t kinds) {
    return subject_in(&(specimen){.rank = 1, .shape = {COLUMNS}}, kind, options, steps, kinds);
}

static inline void check_subject(void (*check)(const subject *), const char *kind,
                                 const char *options, const char *steps, size_t kinds) {
    const subject self = subject_of(kind, options, steps, kinds);
    check(&self);
}

static inline void for_each_kind_and_transform(void (*check)(const subject *)) {
    for (const mlc_component *const *kind = mlc_kinds; *kind; kind++) {
        const bool layered = ((const mlc_kind *)*kind)->takes_layers;
        const char *name = (*kind)->name, *layers = layered ? "dense units=20; dense" : "";
        const char *options = strcmp(name, "kmeans") == 0    ? "clusters=3"
                              : strcmp(name, "adaline") == 0 ? "optimizer=lbfgs"
                              : layered                      ? "epochs=2 loss=cross_entropy"
                                                             : "";
        check_subject(check, name, options, layers, 2);
        check_subject(check, name, options, layers, 17);
        for (const mlc_component *const *step = mlc_transform_types(); *step; step++) {
            char steps[100];
            snprintf(steps, sizeof steps, "%s%s%s%s", (*step)->name,
                     strcmp((*step)->name, "one_hot") == 0 ? " columns=0" : "", layered ? "; " : "",
                     layers);
            check_subject(check, name, options, steps, 3);
        }
    }
}

/* The columns are read as a sequence of 6 steps or an image of 2 by 3, with one channel. */
static inline void check_layer_subjects(void (*check)(const subject *), recipe how) {
    static const int64_t shapes[][3] = {{COLUMNS}, {COLUMNS, 1}, {2, 3, 1}};
    for (; how.style < 2; how.style++) {
        specimen network = with_head(specimen_of(how), 0);
        memcpy(network.shape, shapes[how.grid_rank], sizeof network.shape);
        const subject self = subject_in(&network, "network",
                                        how.style ? "epochs=2 threads=1 precision=float64 loss=mse"
                                                  : "epochs=2 threads=1 loss=cross_entropy",
                                        network.steps, 3 - how.style);
        check(&self);
    }
}

static inline void for_each_layer_and_activation(void (*check)(const subject *)) {
    const mlc_catalog *catalog = mlc_catalog_for(MLC_FLOAT64);
    char steps[160];
    for (recipe how = {0}; next_layer(&how);) {
        how.width = how.grid_rank ? 18 : 68;
        check_layer_subjects(check, how);
    }
    for (const mlc_component *const *activation = catalog->activations; *activation; activation++) {
        snprintf(steps, sizeof steps, "dense units=5; batch_norm activation=%s; dense",
                 (*activation)->name);
        check_subject(check, "network", "epochs=2 loss=cross_entropy", steps, 3);
    }
}

static inline void for_each_subject(void (*check)(const subject *)) {
    static const char *const more[][3] = {
        {"gaussian", "covariance=separate", ""},
        {"gaussian", "covariance=separate precision=float32", "polynomial"},
        {"naive_bayes", "distribution=bernoulli", ""},
        {"naive_bayes", "distribution=multinomial", ""},
        {"logistic", "intercept=false", "standardize"},
        {"network", "epochs=2 loss=binary_cross_entropy",
         "dense units=3; batch_norm activation=sigmoid"},
        {"network", "epochs=2 loss=cross_entropy", "dense activation=softmax"},
        {"network", "epochs=2 autoencoder=true", "min_max; dense units=3; dense"},
        {"network", "epochs=2 autoencoder=true", "impute; min_max; dense activation=sigmoid"},
    };
    seed_random(1);
    for_each_kind_and_transform(check);
    for_each_layer_and_activation(check);
    for (size_t c = 0; c < COUNT(more); c++)
        check_subject(check, more[c][0], more[c][1], more[c][2], 3);
}
