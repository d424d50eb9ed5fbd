/* Model selection when an allocation fails. The linker sends the library's calls of calloc here. */
#include "studies.h"

#include <stdatomic.h>

static atomic_size_t calls, failing_call;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return ++calls == failing_call ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

enum { ROWS = 24, USES = 7 };

static mlc_status use(int which, const mlc_model *plain, const mlc_model *scaled,
                      const mlc_dataset *data) {
    double values[ROWS];
    const mlc_array output = mlc_vector_f64(values, ROWS);
    mlc_dataset *train = NULL, *test = NULL;
    mlc_study *study = NULL;
    mlc_model *best = NULL;
    char *json = NULL;
    mlc_status status =
        which == 0   ? mlc_dataset_split(&train, NULL, &test, data, NULL, &fault)
        : which == 1 ? mlc_dataset_fold(&train, &test, data, 0, "grouped=false", &fault)
        : which == 2 ? mlc_model_search(&study, &best, plain, data, "l2=1,2", "folds=2", &fault)
        : which == 3 ? mlc_model_search(&study, NULL, scaled, data, "l2=1,2", "folds=2", &fault)
        : which == 4 ? mlc_model_learning_curve(&study, plain, data, "sizes=9 folds=2", &fault)
        : which == 5
            ? mlc_model_cross_validate(&study, plain, data, "folds=2 keep_models=true", &fault)
            : mlc_model_bias_variance(plain, data, data, "rounds=2", &values[0], &values[1],
                                      &values[2], &fault);
    if (!status && which == 5)
        status = mlc_study_predict(study, data, &output, &fault);
    if (!status && study)
        status = mlc_study_json(study, &json, &fault);
    mlc_free(json);
    mlc_model_free(best);
    mlc_study_free(study);
    mlc_dataset_free(train);
    mlc_dataset_free(test);
    return status;
}

/* Only a search with transforms can go on, by plain fits. */
TEST(each_allocation_may_fail) {
    int32_t groups[ROWS];
    for (int32_t i = 0; i < ROWS; i++)
        groups[i] = i / 2;
    const mlc_dataset *data = with_groups(classification(ROWS, 2).data, groups);
    const mlc_model *plain = model_of("linear", "threads=2", ""),
                    *scaled = model_of("linear", "threads=2", "standardize");
    for (int which = 0; which < USES; which++)
        for (size_t turn = 1, reached = true; reached; turn++) {
            calls = 0;
            failing_call = turn;
            const mlc_status status = use(which, plain, scaled, data);
            reached = calls >= turn;
            failing_call = 0;
            fails(status, reached && (status || which != 3) ? MLC_ERROR_MEMORY : MLC_OK,
                  "out of memory");
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {TIDY(each_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
