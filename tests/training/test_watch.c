/* Interrupts. An `endless` fit would run for days without one. */
#include "evaluation/studies.h"

#include <stdatomic.h>

static const char *const endless = "optimizer=sgd epochs=1e12 tolerance=0";

static int stop_at_once(void *asked) {
    return ++*(atomic_int *)asked;
}

TEST(an_interrupt_cancels_a_fit_and_leaves_its_weights) {
    const mlc_dataset *data = regression(20, 2, 1, 1).data;
    mlc_model *model = model_of("linear", endless, "");
    atomic_int asked = 0;
    ok(mlc_model_set_interrupt(model, stop_at_once, &asked, &fault));
    ok(mlc_model_fit(model, data, NULL, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_CANCELLED);
    assert_int_equal(asked, 1);
    ok(mlc_model_partial_fit(model, data, &fault));
    assert_int_equal(mlc_model_stop(model), MLC_STOP_OUT_OF_EPOCHS);
}

TEST(one_answer_stops_every_fit_of_a_larger_call) {
    const mlc_dataset *data = regression(20, 2, 1, 1).data;
    mlc_model *model = model_of("linear", endless, "polynomial"), *best;
    atomic_int asked = 0;
    ok(mlc_model_set_interrupt(model, stop_at_once, &asked, &fault));
    ok(mlc_model_set(model, "threads=2 polynomial1.degree=1", &fault));
    mlc_study *study;
    fails(mlc_model_search(&study, &best, model, data, "l2=0..99", NULL, &fault), MLC_ERROR_STATE,
          "interrupted");
    assert_null(study);
    assert_null(best);
    double loss, bias, variance;
    fails(mlc_model_bias_variance(model, data, data, NULL, &loss, &bias, &variance, &fault),
          MLC_ERROR_STATE, "interrupted");
    assert_int_equal(asked, 2);
}

static int never_stop(void *user) {
    (void)user;
    return 0;
}

/* Sparse rows put off the weights' decay, but not past a point where the fit may stop. */
TEST(watching_a_fit_changes_none_of_its_bits) {
    const mlc_dataset *data = sparse_of(normals(600), 60, 10, mlc_vector_f64(normals(60), 60));
    const char *const options = "optimizer=sgd l2=1 batch_size=1 epochs=2 progress_every=7";
    mlc_model *watched = model_of("linear", options, "");
    ok(mlc_model_set_interrupt(watched, never_stop, NULL, &fault));
    ok(mlc_model_fit(watched, data, NULL, &fault));
    assert_true(same_bits(watched, fitted_to(data, "linear", options, "")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TIDY(an_interrupt_cancels_a_fit_and_leaves_its_weights),
        TIDY(one_answer_stops_every_fit_of_a_larger_call),
        TIDY(watching_a_fit_changes_none_of_its_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
