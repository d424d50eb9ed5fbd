mlcore_test(layers/sparse VARIANTS)
