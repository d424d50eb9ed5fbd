mlcore_test(training/watch)
