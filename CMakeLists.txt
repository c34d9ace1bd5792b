cmake_minimum_required(VERSION 3.22)
project(distop VERSION 1.0.0 LANGUAGES C CXX
        DESCRIPTION "Runs distributed tensor ops and checks them against a sequential reference")

option(DISTOP_TESTS "Build the tests, if GoogleTest is found" ON)
option(DISTOP_UNITY "Compile each folder as one file, which takes a third of the time" ON)
option(DISTOP_WERROR "Treat warnings as errors" OFF)
set(DISTOP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD ${DISTOP_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/distop)

include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)

# g++ leaves signedness out of -Wconversion in C++; this makes clang agree. A switch that lacks a case
# stops every build.
set(DISTOP_WARNINGS -Wall -Wextra -Wconversion -Wno-sign-conversion -Werror=switch
                    $<$<BOOL:${DISTOP_WERROR}>:-Werror>)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${DISTOP_WARNINGS}>")
# g++ copies a view or a transfer with `rep movs`, whose start-up slows small cases.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-mstringop-strategy=libcall>)
endif()
if(DISTOP_SANITIZE)
  add_compile_options(-fsanitize=${DISTOP_SANITIZE} -fno-sanitize-recover=all)
  # New versions of clang blame us for what libstdc++ 12's stable_sort calls.
  add_compile_options(-Wno-deprecated-declarations)
  add_compile_definitions(DISTOP_SANITIZED)
  add_link_options(-fsanitize=${DISTOP_SANITIZE})
endif()

add_subdirectory(lib)
add_subdirectory(apps/distop)
add_executable(kernel-rates EXCLUDE_FROM_ALL scripts/benchmarks/kernel_rates.cpp)
target_link_libraries(kernel-rates PRIVATE distop_kernels)
include(cmake/Install.cmake)

find_package(GTest QUIET)
if(DISTOP_TESTS AND GTest_FOUND)
  enable_testing()
  add_subdirectory(tests)
endif()
