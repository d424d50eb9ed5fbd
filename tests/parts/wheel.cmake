if(NOT MLCORE_SANITIZE)
  set(package ${PROJECT_SOURCE_DIR}/bindings/python)
  add_test(NAME python/sklearn
           COMMAND ${MLCORE_PYTHON} -B -m pytest -q -p no:cacheprovider ${package}/tests/test_sklearn.py)
  set_tests_properties(python/sklearn PROPERTIES
                       ENVIRONMENT "PYTHONPATH=${package};MLCORE_LIBRARY=$<TARGET_FILE:mlcore>")
endif()
