mlcore_sources(plain models/inspect maximize probe summary)
