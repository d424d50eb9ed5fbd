list(APPEND both layers/affine_sparse.c)
list(APPEND float64 models/perceptron_rule.c)
