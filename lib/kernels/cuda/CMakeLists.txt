# The backend's host code, apart from the libraries that it calls: the tests link it to a double.
add_library(distop_cuda_plans STATIC conv_plan.cpp status.cpp)
target_link_libraries(distop_cuda_plans PUBLIC distop_kernels)
target_include_directories(distop_cuda_plans SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                                                           ${CUDNN_INCLUDE_DIR})
add_library(distop_cuda_host OBJECT backend.cpp convolver.cpp tables.cpp)
target_link_libraries(distop_cuda_host PUBLIC distop_cuda_plans)
list(GET CMAKE_CUDA_ARCHITECTURES 0 oldest)
string(REGEX MATCH "^[0-9]+" oldest ${oldest})
target_compile_definitions(distop_cuda_host PRIVATE DISTOP_OLDEST_GPU=$<IF:$<BOOL:${oldest}>,${oldest},0>)

# Most of a small file's time goes to CUB's headers, and CMake makes no unity build of CUDA.
set(small_sources general.cu lookup.cu scan.cu weights.cu windows.cu)
if(DISTOP_UNITY)
  list(TRANSFORM small_sources REPLACE ".+" "#include \"kernels/cuda/\\0\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  file(CONFIGURE OUTPUT unity.cu CONTENT "${text}")
  set(small_sources ${CMAKE_CURRENT_BINARY_DIR}/unity.cu)
endif()
add_library(distop_cuda MODULE map.cu ${small_sources})
target_link_libraries(distop_cuda PRIVATE distop_cuda_host CUDA::cudart CUDA::cublas ${CUDNN_LIBRARY})
# Never --use_fast_math: widening a subnormal float16 passes through a subnormal float32.
target_compile_options(distop_cuda PRIVATE --expt-relaxed-constexpr -Xptxas=-v
                       $<$<BOOL:${DISTOP_WERROR}>:--Werror=all-warnings>)
set_property(TARGET distop_cuda PROPERTY CUDA_COMPILER_LAUNCHER
             ${PROJECT_SOURCE_DIR}/cmake/keep-ptxas-report ${CMAKE_CUDA_COMPILER_LAUNCHER})
target_link_options(distop_cuda PRIVATE LINKER:--as-needed LINKER:--no-undefined)
set_target_properties(distop_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None
                                             INSTALL_RPATH_USE_LINK_PATH ON)
