list(APPEND both layers/affine_sparse.c layers/affine_turned.c)
list(APPEND float64 models/perceptron_rule.c)
list(APPEND plain models/prediction.c)
