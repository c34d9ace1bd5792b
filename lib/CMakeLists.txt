distop_layer(core)
target_link_libraries(distop_core PUBLIC fmt::fmt)
# Newer versions moved fmt::format out of the light header, and deprecate the only way that older
# ones have to read a format string.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  target_compile_options(distop_core PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/format.h -Wno-deprecated-declarations>")
endif()

distop_layer(layout USES core)
distop_layer(data USES core layout)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
file(GLOB cpu_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  list(FILTER cpu_sources EXCLUDE REGEX "onednn_absent.cpp$")
else()
  message(WARNING "oneDNN was not found: float32 convolution on the CPU will be slow.")
  list(FILTER cpu_sources EXCLUDE REGEX "onednn.cpp$")
endif()
distop_layer(kernels USES core SOURCES ${kernel_sources} ${cpu_sources})
target_link_libraries(distop_kernels PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  target_include_directories(distop_kernels SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(distop_kernels PRIVATE ${DNNL_LIBRARY})
endif()
include(CheckLibraryExists)
check_library_exists(mvec _ZGVeN8v_exp "" HAS_LIBMVEC)
if(HAS_LIBMVEC)
  target_compile_definitions(distop_kernels PRIVATE DISTOP_HAS_LIBMVEC)
  target_link_libraries(distop_kernels PRIVATE mvec)
endif()
# erf, tanh and log1p came with glibc 2.35.
check_library_exists(mvec _ZGVeN16v_erff "" HAS_VECTOR_ERF)
if(HAS_VECTOR_ERF)
  target_compile_definitions(distop_kernels PRIVATE DISTOP_HAS_VECTOR_ERF)
else()
  message(WARNING "This C library has no vector form of erf: activations on the CPU will be slow.")
endif()
if(OPENBLAS_LIBRARY AND OPENBLAS_INCLUDE_DIR)
  target_compile_definitions(distop_kernels PRIVATE DISTOP_HAS_OPENBLAS)
  target_include_directories(distop_kernels SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
  target_link_libraries(distop_kernels PRIVATE ${OPENBLAS_LIBRARY})
else()
  message(WARNING "OpenBLAS was not found: float64 products on the CPU will be slow.")
endif()

distop_layer(plan USES core layout data kernels)

distop_layer(ops USES core layout data kernels plan)
target_include_directories(distop_ops PRIVATE ops/include)

distop_layer(reference USES core)

distop_layer(scenario USES core layout data plan ops)
target_link_libraries(distop_scenario PUBLIC nlohmann_json::nlohmann_json)

distop_layer(fuzz USES core layout data plan ops scenario)

distop_layer(comm USES core kernels)
target_link_libraries(distop_comm PRIVATE MPI::MPI_CXX Threads::Threads spdlog::spdlog)
# Some builds of spdlog bring a copy of fmt that clashes with the one used everywhere else.
set_source_files_properties(comm/log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

distop_layer(runtime USES core layout kernels plan comm)
distop_layer(check USES core layout data kernels plan reference comm runtime)
distop_layer(session USES core kernels plan ops reference scenario comm runtime check)

distop_layer(workers USES core scenario comm)
distop_layer(search USES core layout kernels plan scenario fuzz comm runtime check session workers)

distop_layer(report USES core plan scenario comm check session)
file(GLOB page_files report/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
set(SCRIPT "")
foreach(name parts blocks rank steps overview main)
  file(READ report/page/${name}.js part)
  string(APPEND SCRIPT "${part}")
endforeach()
file(READ report/page/style.css STYLE)
file(READ report/page/page.html PAGE)
set(REPORT "@REPORT@") # which the program fills in
string(CONFIGURE "${PAGE}" PAGE @ONLY)
configure_file(report/report_page.hpp.in generated/report_page.hpp @ONLY)
target_include_directories(distop_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# These loop over every element of large tensors. With options of its own, a file is compiled alone.
set(optimised "$<$<CONFIG:Release>:-O3;-fno-math-errno;-fno-trapping-math>")
set_source_files_properties(${cpu_sources} PROPERTIES COMPILE_OPTIONS "${optimised}")
# A sanitized build optimises the files below, where its tests spend their time. The CPU kernels
# would take longer to compile than they would save.
if(DISTOP_SANITIZE)
  list(PREPEND optimised -O1 -Wno-pass-failed) # clang cannot vectorise a sanitized loop
endif()
set_source_files_properties(
  core/dtype.cpp data/generator.cpp reference/engine/sums.cpp
  reference/engine/network.cpp reference/ops/attention/softmax.cpp
  reference/ops/attention/weighted_sums.cpp check/allclose.cpp
  check/sensitivity.cpp check/adjoint_sums.cpp check/backend/multiplier.cpp PROPERTIES
  COMPILE_OPTIONS "${optimised}")
# These must round as the same arithmetic does on single Numbers, so they fuse no multiplication.
set_source_files_properties(
  reference/engine/number_row.cpp reference/engine/row_arithmetic.cpp
  reference/engine/statistics.cpp PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-ffp-contract=off;${optimised}")

if(DISTOP_CUDA_LIBRARIES)
  add_subdirectory(kernels/cuda)
endif()
