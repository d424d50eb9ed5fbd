list(APPEND plain
     kernels/semidefinite.c models/generative/gather.c models/generative/tally.c
     models/generative/sphering.c)
list(APPEND float64 models/generative/tally_loops.c)
list(APPEND both layers/generative.c)
