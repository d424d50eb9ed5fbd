mlcore_test(layers/conv VARIANTS)
