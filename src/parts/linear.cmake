list(APPEND plain optimizer/quadratic.c
     models/least_squares/iterative.c models/least_squares/pass.c models/least_squares/sparse.c
     models/least_squares/survey.c models/least_squares/sweep.c
     models/linear/coordinates.c models/linear/interior_point.c models/linear/lasso.c
     models/linear/regression.c)
