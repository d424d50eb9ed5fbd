mlcore_test(evaluation/splits)
