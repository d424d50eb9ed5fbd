/* What a model is, as JSON: for bindings, and for its file. */
#pragma once

#include "base/json.h"
#include "models/model.h"

/* The object of mlc_model_description_json, or NULL without memory. */
json_t *mlc_model_description(const mlc_model *model);

/* A list of its extents. */
json_t *mlc_shape_json(mlc_shape shape);
