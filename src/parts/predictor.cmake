sources(plain layers fold)
sources(plain models predictor snapshot)
