# What a file needs in order to include the library's own headers.
add_library(mlcore_internal INTERFACE)
target_include_directories(mlcore_internal INTERFACE . ${PROJECT_SOURCE_DIR}/include)
# Compensated sums need each operation rounded as written, and settings are stored as plain bytes.
target_compile_options(mlcore_internal INTERFACE
                       -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
target_link_libraries(mlcore_internal INTERFACE
                      mlcore_blas ZLIB::ZLIB PkgConfig::JANSSON Threads::Threads m)

set(plain
    base/cores.c base/error.c base/float_mode.c base/json.c base/memory.c base/options.c
    base/pacer.c base/pool.c base/text.c
    kernels/blas.c kernels/blas_${MLCORE_BLAS}.c kernels/dispatch.c kernels/lapack.c
    kernels/gram.c kernels/moments.c kernels/variant.c
    optimizer/gradient_check.c optimizer/lbfgs.c optimizer/line_search.c optimizer/optimizer.c
    optimizer/schedule.c optimizer/search.c optimizer/stepper.c
    data/array.c data/classes.c data/dataset.c data/rows.c data/views.c
    data/check.c data/source.c data/stream.c
    io/idx.c
    layers/graph.c layers/layer.c layers/pipeline.c layers/runner.c layers/sink.c
    training/descent.c training/engine.c training/engine_plan.c training/learner.c
    training/monitor.c training/quasi_newton.c training/report.c training/stall.c training/training.c
    models/build.c models/fit.c library/library.c models/linear.c models/logistic.c models/model.c
    models/network.c models/own_loop.c models/predict.c models/reporting.c models/targets.c
    models/steps.c models/tensors.c models/attempt.c models/coefficients.c models/intervals.c
    models/perceptron.c models/adaline.c models/gaussian.c models/naive_bayes.c models/kmeans.c
    models/least_squares/basis.c models/least_squares/frame.c
    models/least_squares/least_squares.c models/least_squares/refine.c models/least_squares/tall.c
    models/least_squares/triangle.c models/least_squares/wide.c)
set(both
    kernels/loops.c
    optimizer/adam.c optimizer/momentum.c optimizer/rmsprop.c optimizer/rules.c optimizer/sgd.c
    layers/activations.c layers/add.c layers/affine.c layers/affine_row.c layers/batch_norm.c
    layers/catalog.c layers/concat.c layers/dense.c layers/dropout.c layers/losses.c
    layers/maxout.c layers/measure.c
    layers/verdict.c layers/discriminants.c layers/likelihoods.c layers/centres.c)
set(float64
    layers/standardize.c layers/transforms.c
    kernels/row_loops.c)

file(GLOB parts CONFIGURE_DEPENDS parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()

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
target_include_directories(mlcore PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_target_properties(mlcore PROPERTIES LINKER_LANGUAGE C
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT APPLE)
  # nodelete: the pool's threads outlive dlclose, so their code must too.
  target_link_options(mlcore PRIVATE
      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
      LINKER:--exclude-libs,ALL LINKER:-z,nodelete LINKER:-z,noexecstack)
endif()
