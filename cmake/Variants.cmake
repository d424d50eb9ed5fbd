# Compiles vector code once for each precision and instruction set. src/kernels/variant.h lists the
# same instruction sets, and chooses among them at run time.
set(MLCORE_ISAS baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND MLCORE_ISAS avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND MLCORE_ISAS neon)
endif()
set(MLCORE_FLAGS_avx2 -mavx2 -mfma)
set(MLCORE_FLAGS_avx512 ${MLCORE_FLAGS_avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq)

# mlcore_variants(<owner> BOTH <sources> FLOAT64 <sources>) adds every variant of the sources to
# whatever links the interface library <owner>.
function(mlcore_variants owner)
  cmake_parse_arguments(PARSE_ARGV 1 sources "" "" "BOTH;FLOAT64")
  foreach(isa IN LISTS MLCORE_ISAS)
    string(TOUPPER ${isa} upper)
    foreach(bits 32 64)
      set(variant ${owner}_f${bits}_${isa})
      add_library(${variant} OBJECT ${sources_BOTH} "$<$<EQUAL:${bits},64>:${sources_FLOAT64}>")
      target_compile_definitions(${variant} PRIVATE
          MLC_REAL_BITS=${bits} MLC_ISA_${upper} MLC_VARIANT_SUFFIX=f${bits}_${isa})
      target_compile_options(${variant} PRIVATE ${MLCORE_FLAGS_${isa}})
      if(MLCORE_PRECOMPILE AND isa MATCHES "^avx")
        target_precompile_headers(${variant} PRIVATE <immintrin.h>)
      endif()
      target_link_libraries(${variant} PRIVATE mlcore_internal)
      target_sources(${owner} INTERFACE $<TARGET_OBJECTS:${variant}>)
    endforeach()
  endforeach()
endfunction()
