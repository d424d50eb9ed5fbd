mlcore_test(layers/recurrent VARIANTS)
