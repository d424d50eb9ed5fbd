mlcore_test(data/names)
mlcore_test(models/import)
