# What a file needs in order to include the library's own headers.
add_library(mlcore_internal INTERFACE)
target_include_directories(mlcore_internal INTERFACE . ${PROJECT_SOURCE_DIR}/include)
# Compensated sums need each operation rounded as written, and settings are stored as plain bytes.
target_compile_options(mlcore_internal INTERFACE
                       -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
target_link_libraries(mlcore_internal INTERFACE
                      mlcore_blas ZLIB::ZLIB mlcore_jansson Threads::Threads m)

# mlcore_sources(<list> <folder> <name>...) appends each <folder>/<name>.c to a list.
macro(mlcore_sources list folder)
  foreach(name ${ARGN})
    list(APPEND ${list} ${folder}/${name}.c)
  endforeach()
endmacro()

# Compiled once.
mlcore_sources(plain base cores error float_mode json memory options pacer pool sort text)
mlcore_sources(plain kernels blas blas_${MLCORE_BLAS} dispatch gram lapack moments semidefinite
               variant)
mlcore_sources(plain optimizer gradient_check lbfgs line_search optimizer quadratic schedule search
               stepper)
mlcore_sources(plain data array check classes dataset deal names rows sequences source stream views
               windows)
mlcore_sources(plain io decimal file idx libsvm lines replace safetensors)
mlcore_sources(plain layers decoder fold graph layer lines pipeline pipeline_passes pipeline_unscale
               pytorch runner sink window)
mlcore_sources(plain layers/transforms typical)
mlcore_sources(plain training descent engine engine_plan learner monitor quasi_newton report stall
               training watch whitening)
mlcore_sources(plain models adaline attempt build coefficients contents decoding description fit
               gaussian import intervals kmeans linear load logistic model naive_bayes network
               own_loop perceptron predict prediction predictor reporting save snapshot spelling
               steps targets tensors transforming unroll)
mlcore_sources(plain models/generative gather sphering tally)
mlcore_sources(plain models/kmeans clustering lloyd sample seeding)
mlcore_sources(plain models/least_squares basis frame iterative least_squares pass refine sparse
               survey sweep tall triangle wide)
mlcore_sources(plain models/linear coordinates interior_point lasso regression)
mlcore_sources(plain models/logistic dual focus hessian inference optimum passes solver)
mlcore_sources(plain models/inspect maximize probe summary)
mlcore_sources(plain evaluation bias_variance comparison contest division jobs metric metric_labels
               metric_scores metric_sequences metric_values out_of_fold ridge score shortcut space
               study tables)
mlcore_sources(plain library library)

# Vector code, compiled for each instruction set in both precisions...
mlcore_sources(both kernels distances loops)
mlcore_sources(both optimizer adam momentum rmsprop rules sgd)
mlcore_sources(both layers activations add affine affine_row affine_skipping affine_sparse
               affine_turned batch_norm catalog centres concat conv conv_products conv_strips
               conv_survivors conv_tiles ctc dense discriminants dropout embedding flatten
               generative gru likelihoods losses lstm maxout measure pooling recurrent
               recurrent_steps rnn verdict)
mlcore_sources(both models/kmeans loops)

# ...or in float64 alone.
mlcore_sources(float64 kernels row_loops)
mlcore_sources(float64 layers transforms)
mlcore_sources(float64 layers/transforms impute one_hot polynomial scalers summary)
mlcore_sources(float64 models perceptron_rule)
mlcore_sources(float64 models/generative tally_loops)
mlcore_sources(float64 models/logistic loops)
mlcore_sources(float64 evaluation error_sums)

add_library(mlcore_plain OBJECT ${plain})
target_compile_definitions(mlcore_plain PRIVATE MLC_VERSION="${PROJECT_VERSION}")
target_link_libraries(mlcore_plain PRIVATE mlcore_internal)

# The whole library as object files: for libmlcore.so, and for tests of its insides.
add_library(mlcore_objects INTERFACE)
target_sources(mlcore_objects INTERFACE $<TARGET_OBJECTS:mlcore_plain>)
target_link_libraries(mlcore_objects INTERFACE mlcore_internal)
mlcore_variants(mlcore_objects BOTH ${both} FLOAT64 ${float64})

add_library(mlcore SHARED)
add_library(mlcore::mlcore ALIAS mlcore)
target_link_libraries(mlcore PRIVATE mlcore_objects)
target_include_directories(mlcore PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(mlcore PROPERTIES LINKER_LANGUAGE C
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT APPLE)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(mlcore PROPERTIES LINK_DEPENDS ${exports})
  # nodelete: the pool's threads outlive dlclose, so their code must too.
  target_link_options(mlcore PRIVATE LINKER:--version-script=${exports} LINKER:--exclude-libs,ALL
                      LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,noexecstack)
endif()
