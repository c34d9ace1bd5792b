distop_layer(core)
target_link_libraries(distop_core PUBLIC fmt::fmt)
# Newer versions moved fmt::format out of the light header, and deprecate the only way that older
# ones have to read a format string.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_options(distop_core PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/format.h -Wno-deprecated-declarations>")
endif()

distop_layer(layout USES core)

file(GLOB cpu_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  list(FILTER cpu_sources EXCLUDE REGEX "onednn_absent.cpp$")
else()
  message(WARNING "oneDNN was not found: float32 convolution on the CPU will be slow.")
  list(FILTER cpu_sources EXCLUDE REGEX "onednn.cpp$")
endif()
distop_layer(kernels USES core SOURCES ${cpu_sources})
set(vectorize "$<$<CONFIG:Release>:-O3;-fno-math-errno;-fno-trapping-math>")
set_source_files_properties(${cpu_sources} PROPERTIES COMPILE_OPTIONS "${vectorize}")
target_link_libraries(distop_kernels PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  target_include_directories(distop_kernels SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(distop_kernels PRIVATE ${DNNL_LIBRARY})
endif()
if(OPENBLAS_LIBRARY AND OPENBLAS_INCLUDE_DIR)
  target_compile_definitions(distop_kernels PRIVATE DISTOP_HAS_OPENBLAS)
  target_include_directories(distop_kernels SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
  target_link_libraries(distop_kernels PRIVATE ${OPENBLAS_LIBRARY})
else()
  message(WARNING "OpenBLAS was not found: float64 products on the CPU will be slow.")
endif()

distop_layer(ops USES layout kernels)
target_include_directories(distop_ops PRIVATE ${PROJECT_SOURCE_DIR}/include)

distop_layer(scenario USES ops)
target_link_libraries(distop_scenario PUBLIC nlohmann_json::nlohmann_json)

distop_layer(runtime USES ops)
target_link_libraries(distop_runtime PRIVATE MPI::MPI_CXX Threads::Threads)

distop_layer(reference USES core)

distop_layer(check USES runtime reference)
# These loop over every element of large tensors.
set_source_files_properties(
  core/dtype.cpp reference/sums.cpp check/fill.cpp check/allclose.cpp check/inner_product.cpp
  check/multiplier.cpp PROPERTIES COMPILE_OPTIONS "${vectorize}")

distop_layer(report USES check scenario)
file(READ report/page.html PAGE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
configure_file(report/report_page.hpp.in generated/report_page.hpp @ONLY)
target_include_directories(distop_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# Unoptimised, most of a file's time goes to these headers. Ordinary builds do without, so that a
# missing include shows, and so that clang-tidy can read their commands.
if(DISTOP_SANITIZE)
  target_precompile_headers(distop_core PUBLIC <algorithm> <cmath> <functional> <map> <memory>
                            <optional> <span> <variant> <vector> <fmt/core.h>)
  target_precompile_headers(distop_scenario PUBLIC scenario/json.hpp)
endif()

if(DISTOP_CUDA_LIBRARIES)
  add_subdirectory(kernels/cuda)
endif()
