if(NOT DISTOP_CUDA_LIBRARIES)
  add_test(NAME cuda COMMAND ${CMAKE_COMMAND} -E echo "skipped: no CUDA toolkit with cuDNN 9")
  set_tests_properties(cuda PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_executable(distop_on_double main_on_double.cpp runtime_double.cpp cublas_double.cpp
                                cudnn_double.cpp)
target_link_libraries(distop_on_double PRIVATE distop_cuda_host distop_program)

add_executable(cudnn_plan_test cudnn_plan_test.cpp)
target_link_libraries(cudnn_plan_test PRIVATE distop_cuda_plans CUDA::cudart CUDA::cublas
                                              ${CUDNN_LIBRARY} GTest::gtest_main)
add_test(NAME cuda.cudnn_plans COMMAND cudnn_plan_test)

list(JOIN CMAKE_CUDA_ARCHITECTURES "," architectures)
add_python_test(cuda.on_double test_on_double DISTOP_ON_DOUBLE=$<TARGET_FILE:distop_on_double>)
add_python_test(cuda.module test_module DISTOP_CUDA_MODULE=$<TARGET_FILE:distop_cuda>
                 ARCHITECTURES=${architectures})
set_tests_properties(cuda.cudnn_plans cuda.on_double cuda.module PROPERTIES LABELS cuda)
# The longest test starts first, so that it does not run alone at the end.
set_tests_properties(cuda.on_double PROPERTIES COST 100)
