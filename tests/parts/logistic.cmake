mlcore_test(models/logistic_optimum VARIANTS)
mlcore_test(models/logistic_inference)
