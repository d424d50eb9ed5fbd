list(APPEND plain
     data/deal.c
     evaluation/bias_variance.c evaluation/contest.c evaluation/division.c evaluation/jobs.c
     evaluation/out_of_fold.c evaluation/ridge.c evaluation/shortcut.c evaluation/space.c
     evaluation/study.c evaluation/tables.c)
