list(APPEND plain
     base/sort.c
     data/windows.c
     io/decimal.c io/file.c io/libsvm.c io/lines.c
     evaluation/comparison.c evaluation/metric.c evaluation/metric_labels.c
     evaluation/metric_scores.c evaluation/metric_values.c evaluation/score.c)
list(APPEND float64 evaluation/error_sums.c)
