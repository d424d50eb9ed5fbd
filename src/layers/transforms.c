/* The list of transforms. */
#include "kernels/vector.h"
#include "layers/transform.h"

extern const mlc_transform_type MLC_VARIANT(mlc_transform_standardize);

static const mlc_component *const transforms[] = {
    &MLC_VARIANT(mlc_transform_standardize).component,
    NULL,
};

const mlc_transform_list MLC_VARIANT(mlc_transform_list) = {transforms};
