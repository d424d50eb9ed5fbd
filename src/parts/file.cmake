sources(plain io safetensors)
