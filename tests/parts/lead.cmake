mlcore_test(data/names)
