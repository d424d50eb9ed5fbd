list(APPEND plain optimizer/quadratic.c)
