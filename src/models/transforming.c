/* Handing out rows as the transforms leave them. Nothing here writes to the model. */
#include "models/model.h"

#include <mlcore/transform.h>

int64_t mlc_model_features(const mlc_model *model) {
    return model && model->learner ? (int64_t)model->learner->inputs.width : 0;
}

static mlc_status transform(const mlc_model *model, const mlc_dataset *data,
                            const mlc_array *output, mlc_error *error) {
    const mlc_learner *learner = model->learner;
    const size_t threads = mlc_model_threads(model);
    const mlc_rows rows = mlc_rows_all(data);
    mlc_array matrix;
    MLC_TRY(mlc_learner_check_inputs(learner, &rows, threads, error));
    MLC_TRY(mlc_array_expect_floats(&matrix, output, "output", rows.count,
                                    mlc_pipeline_width_for(&learner->inputs, data->shape.size),
                                    error));
    return mlc_pipeline_apply(&learner->inputs, matrix, &rows, threads, error);
}

mlc_status mlc_model_transform(const mlc_model *model, const mlc_dataset *rows,
                               const mlc_array *output, mlc_error *error) {
    MLC_TRY(mlc_model_check_built(model, error));
    MLC_TRY(mlc_dataset_require_memory(rows, "transformed", error));
    const mlc_float_mode host = mlc_float_mode_enter();
    const mlc_status status = transform(model, rows, output, error);
    mlc_float_mode_leave(host);
    return status;
}
