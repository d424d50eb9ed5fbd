mlcore_test(models/inspect)
mlcore_test(models/maximize)
