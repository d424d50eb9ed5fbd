/* The list of transforms. */
#include "kernels/vector.h"
#include "layers/transform.h"

extern const mlc_transform_type MLC_VARIANT(mlc_transform_standardize),
    MLC_VARIANT(mlc_transform_min_max), MLC_VARIANT(mlc_transform_mean_normalize),
    MLC_VARIANT(mlc_transform_polynomial), MLC_VARIANT(mlc_transform_impute),
    MLC_VARIANT(mlc_transform_one_hot);

static const mlc_component *const transforms[] = {
    &MLC_VARIANT(mlc_transform_standardize).component,
    &MLC_VARIANT(mlc_transform_min_max).component,
    &MLC_VARIANT(mlc_transform_mean_normalize).component,
    &MLC_VARIANT(mlc_transform_polynomial).component,
    &MLC_VARIANT(mlc_transform_impute).component,
    &MLC_VARIANT(mlc_transform_one_hot).component,
    NULL,
};

const mlc_transform_list MLC_VARIANT(mlc_transform_list) = {transforms};
