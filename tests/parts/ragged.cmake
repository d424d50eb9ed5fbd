mlcore_test(models/lengths)
mlcore_test(models/other_grids)
mlcore_test(models/stepping VARIANTS)
mlcore_test(layers/transforms_on_grids)
