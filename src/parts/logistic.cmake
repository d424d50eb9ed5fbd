list(APPEND plain training/whitening.c models/logistic/focus.c models/logistic/hessian.c models/logistic/inference.c
     models/logistic/optimum.c models/logistic/passes.c models/logistic/solver.c)
list(APPEND float64 models/logistic/loops.c)
