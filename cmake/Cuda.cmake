# Sets DISTOP_CUDA_LIBRARIES if the CUDA backend can be built.
if(NOT DISTOP_CUDA OR DISTOP_SANITIZE)
  return()
endif()
find_package(CUDAToolkit 12.0 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDNN_ROOT
            PATH_SUFFIXES include)
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} ENV CUDNN_ROOT
               PATH_SUFFIXES lib lib64)
endif()
if(NOT (CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  message(STATUS "No CUDA 12 toolkit with cuDNN 9 was found: building without the CUDA backend.")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# The oldest comes first. "native" would need a GPU, and newer GPUs compile the PTX.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "GPU architectures, the oldest first")
enable_language(CUDA)
# CMake before 3.25.2 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(DISTOP_CUDA_LIBRARIES "CUDA ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR} with cuBLAS and cuDNN 9")
