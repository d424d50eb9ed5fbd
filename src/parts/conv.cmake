mlcore_sources(plain layers window)
mlcore_sources(both layers conv conv_products conv_strips conv_survivors conv_tiles)
