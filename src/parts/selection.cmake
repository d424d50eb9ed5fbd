list(APPEND plain data/deal.c)
