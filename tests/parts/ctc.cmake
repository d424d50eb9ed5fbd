mlcore_test(layers/ctc INSIDE VARIANTS)
mlcore_test(models/ctc)
