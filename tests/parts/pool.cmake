mlcore_test(layers/pooling VARIANTS)
mlcore_test(layers/embedding VARIANTS)
