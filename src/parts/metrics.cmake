list(APPEND plain
     base/sort.c
     evaluation/comparison.c evaluation/metric.c evaluation/metric_labels.c
     evaluation/metric_scores.c evaluation/metric_values.c evaluation/score.c)
