add_library(two_products MODULE ${PROJECT_SOURCE_DIR}/docs/examples/plugin/two_products.c)
target_include_directories(two_products PRIVATE ${PROJECT_SOURCE_DIR}/lib/ops/include)

add_python_test(product.plugins test_plugins CC=${CMAKE_C_COMPILER}
                SAMPLE_PLUGIN=$<TARGET_FILE:two_products>)
add_python_test(product.install test_install CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND}
                BUILD=${PROJECT_BINARY_DIR})
add_python_test(product.docs test_docs)
add_python_test(product.page test_page)
add_python_test(product.layers test_layers CMAKE=${CMAKE_COMMAND})
add_python_test(product.release1 test_release1 CC=${CMAKE_C_COMPILER})
