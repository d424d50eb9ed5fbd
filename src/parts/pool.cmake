mlcore_sources(both layers pooling embedding)
