mlcore_test(models/linear_forms VARIANTS)
mlcore_test(models/linear_optimum VARIANTS)
