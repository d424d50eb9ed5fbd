mlcore_test(models/predictor INSIDE VARIANTS)
