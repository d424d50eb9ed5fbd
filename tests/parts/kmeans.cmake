mlcore_test(models/kmeans VARIANTS)
