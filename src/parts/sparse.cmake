list(APPEND both layers/affine_sparse.c)
