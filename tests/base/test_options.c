/* Option text, as users meet it on a model. */
#include "support.h"

#include <locale.h>

static void refused(const char *kind, const char *options, const char *words) {
    mlc_model *model;
    fails(mlc_model_new(&model, kind, options, &fault), MLC_ERROR_OPTION, words);
    assert_null(model);
}

TEST(a_misspelt_key_gets_the_nearest) {
    refused("network", "learning_rte=1", "did you mean learning_rate?");
    refused("network", "EPOCHS=1", "did you mean epochs?");
    refused("network", "batchsize=1", "did you mean batch_size?");
    refused("network", "optimizer=momentum momemtum=0.5", "did you mean momentum?");
    refused("network", "zzzzzz=1", "unknown option zzzzzz; expected one of: loss autoencoder");
    assert_null(strstr(fault.message, "did you mean"));
    refused("netwrok", "", "expected one of: linear logistic perceptron");
}

TEST(a_bad_value_names_what_is_allowed) {
    refused("network", "batch_size=0", "batch_size=0: expected a whole number in [1, inf) or all");
    refused("network", "epochs=1.5", "whole number");
    refused("network", "epochs=99999999999999999999", "whole number");
    refused("network", "learning_rate=0", "(0, inf)");
    refused("network", "learning_rate=nan", "learning_rate=nan");
    refused("network", "l2=inf", "[0, inf)");
    refused("network", "l2=0,5", "l2=0,5");
    refused("network", "shuffle=maybe", "false true");
    refused("network", "loss=hinge", "mse mae");
    refused("network", "class_weight=1:0", "positive weight");
    refused("network", "optimizer=normal_equation", "unknown optimizer");
}

TEST(malformed_text_is_refused) {
    refused("network", "epochs = 3", "no space around");
    refused("network", "epochs=", "key=value");
    refused("network", "=3", "key=value");
    refused("network", "epochs=3 epochs=4", "given twice");
    char many[1000] = "";
    for (int i = 0; i < 65; i++)
        (void)sprintf(many + strlen(many), "k%d=1 ", i);
    refused("network", many, "more than 64");
}

TEST(an_option_without_effect_is_refused) {
    refused("linear", "epochs=5", "epochs has no effect with optimizer=normal_equation");
    refused("logistic", "batch_size=5", "batch_size has no effect with optimizer=auto");
    refused("network", "weight_decay=1", "no effect with optimizer=adam");
    refused("network", "decay_steps=5", "no effect with schedule=constant");
    refused("network", "loss=mse delta=2", "no effect with loss=mse");
    refused("network", "intercept=false", "no effect with kind=network");
    fails(mlc_model_add(model_of("network", "", ""), "dense", "activation=relu slope=0.1", &fault),
          MLC_ERROR_OPTION, "layer 1 (dense): option slope has no effect with activation=relu");
}

static double ridge_slope(mlc_model *model) {
    static const double x[] = {-1, 1};
    ok(mlc_model_fit(model, dataset_of(mlc_vector_f64(x, 2), mlc_vector_f64(x, 2)), NULL, &fault));
    return *tensor_of(model, "weights");
}

TEST(changes_merge_and_a_failed_one_changes_nothing) {
    mlc_model *model = model_of("linear", "\tl2=2\n seed=1e3 ", "");
    near(ridge_slope(model), 2.0 / (2 + 2), 1e-15);
    ok(mlc_model_set_number(model, "l2", 6, &fault));
    fails(mlc_model_set(model, "l2=0 sed=1", &fault), MLC_ERROR_OPTION, "seed");
    fails(mlc_model_set_number(model, "l2=0 seed", 1, &fault), MLC_ERROR_OPTION, "not the name");
    ok(mlc_model_set(model, "threads=1", &fault));
    near(ridge_slope(model), 2.0 / (2 + 6), 1e-15);
    fails(mlc_model_set(model, "l22=default", &fault), MLC_ERROR_OPTION, "did you mean l2?");
    ok(mlc_model_set(model, "optimizer=momentum momentum=0.5", &fault));
    ok(mlc_model_set(model, "l2=default optimizer=default momentum=default", &fault));
    near(ridge_slope(model), 1, 1e-15);
}

TEST(a_decimal_comma_locale_changes_nothing) {
    if (!setlocale(LC_ALL, "de_DE.UTF-8"))
        skip();
    mlc_model *model = model_of("linear", "l2=0.5", "");
    const double parsed = ridge_slope(model);
    ok(mlc_model_set_number(model, "l2", 1.5, &fault));
    const double formatted = ridge_slope(model);
    char *json;
    ok(mlc_model_report_json(model, &json, &fault));
    const bool has_point = strstr(json, "\"loss\": 0.2142857"),
               kept = *localeconv()->decimal_point == ',';
    mlc_free(json);
    assert_non_null(setlocale(LC_ALL, "C"));
    assert_true(has_point && kept);
    near(parsed, 2 / 2.5, 1e-15), near(formatted, 2 / 3.5, 1e-15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(a_misspelt_key_gets_the_nearest),
        TIDY(a_bad_value_names_what_is_allowed),
        TIDY(malformed_text_is_refused),
        TIDY(an_option_without_effect_is_refused),
        TIDY(changes_merge_and_a_failed_one_changes_nothing),
        TIDY(a_decimal_comma_locale_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
