sources(plain models import)
