mlcore_sources(plain layers window)
