mlcore_test(layers/sparse VARIANTS)
mlcore_test(models/perceptron VARIANTS)
mlcore_test(models/adaline)
mlcore_test(models/prediction VARIANTS)
