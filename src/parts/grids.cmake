mlcore_sources(plain layers lines)
mlcore_sources(both layers flatten)
