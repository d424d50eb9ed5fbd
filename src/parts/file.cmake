mlcore_sources(plain io replace safetensors)
mlcore_sources(plain models contents load save)
