list(REMOVE_ITEM float64 layers/standardize.c)
list(APPEND plain
     layers/pipeline_passes.c layers/pipeline_unscale.c layers/transforms/typical.c
     models/transforming.c)
list(APPEND float64
     layers/transforms/impute.c layers/transforms/one_hot.c layers/transforms/polynomial.c
     layers/transforms/scalers.c layers/transforms/summary.c)
