mlcore_sources(plain models unroll)
