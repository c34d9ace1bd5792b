if(NOT DISTOP_CUDA_LIBRARIES)
  add_test(NAME cuda COMMAND ${CMAKE_COMMAND} -E echo "skipped: no CUDA toolkit with cuDNN 9")
  set_tests_properties(cuda PROPERTIES LABELS cuda SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_executable(distop_on_double main_on_double.cpp runtime_double.cpp cublas_double.cpp
                                cudnn_double.cpp kernels_double.cpp mpi_double.cpp dot_product.cpp)
target_link_libraries(distop_on_double PRIVATE distop_cuda_host distop_program MPI::MPI_CXX)

add_dependencies(distop_on_double kernel-rates) # which the archive holds

add_executable(cudnn_plan_test cudnn_plan_test.cpp)
target_link_libraries(cudnn_plan_test PRIVATE distop_cuda_plans CUDA::cudart CUDA::cublas
                                              ${CUDNN_LIBRARY} GTest::gtest_main)
add_test(NAME cuda.cudnn_plans COMMAND cudnn_plan_test)

list(JOIN CMAKE_CUDA_ARCHITECTURES "," architectures)
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(file ${modules})
  cmake_path(GET file STEM module)
  string(REPLACE test_ cuda. name ${module})
  add_python_test(${name} ${module} DISTOP_ON_DOUBLE=$<TARGET_FILE:distop_on_double>
                  DISTOP_CUDA_MODULE=$<TARGET_FILE:distop_cuda> ARCHITECTURES=${architectures}
                  BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND} NVCC=${CMAKE_CUDA_COMPILER})
  set_tests_properties(${name} PROPERTIES LABELS cuda)
endforeach()
set_tests_properties(cuda.cudnn_plans PROPERTIES LABELS cuda)
# The longest tests start first, so that they do not run alone at the end.
set_tests_properties(cuda.on_double cuda.archive PROPERTIES COST 100)
