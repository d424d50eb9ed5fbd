mlcore_test(training/watch)

# A sanitized library cannot be loaded into a plain interpreter.
if(NOT MLCORE_SANITIZE)
  set(package ${PROJECT_SOURCE_DIR}/bindings/python)
  set(subjects evaluation inputs library model threads)
  list(TRANSFORM subjects REPLACE ".+" "${package}/tests/test_\\0.py")
  add_test(NAME python/package COMMAND ${MLCORE_PYTHON} -B -m pytest -q -p no:cacheprovider ${subjects})
  set_tests_properties(python/package PROPERTIES TIMEOUT 300
                       ENVIRONMENT "PYTHONPATH=${package};MLCORE_LIBRARY=$<TARGET_FILE:mlcore>")
endif()
