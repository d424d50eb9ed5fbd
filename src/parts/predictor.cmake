mlcore_sources(plain layers fold)
mlcore_sources(plain models predictor snapshot)
mlcore_sources(both layers affine_skipping)
