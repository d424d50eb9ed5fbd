mlcore_sources(plain layers pytorch)
