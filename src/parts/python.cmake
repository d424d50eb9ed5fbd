mlcore_sources(plain training watch)
