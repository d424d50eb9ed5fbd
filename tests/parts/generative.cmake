target_sources(test_support PRIVATE pokemon.c)
mlcore_test(kernels/moments INSIDE VARIANTS)
