mlcore_test(models/predictor INSIDE VARIANTS)
mlcore_test(models/predictor_threads)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  mlcore_test(models/predictor_costs INSIDE VARIANTS)
  target_link_options(models_predictor_costs PRIVATE
      LINKER:--wrap=calloc,--wrap=malloc,--wrap=pthread_mutex_lock,--wrap=pthread_create
      LINKER:--wrap=cblas_sgemm,--wrap=cblas_dgemm)
endif()
