list(APPEND plain
     models/kmeans/clustering.c models/kmeans/lloyd.c models/kmeans/sample.c
     models/kmeans/seeding.c)
list(APPEND both kernels/distances.c models/kmeans/loops.c)
