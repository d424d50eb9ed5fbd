mlcore_test(models/steps VARIANTS)
