set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# The distribution's Python comes first, since its packages bring NumPy and jsonschema.
find_program(DISTOP_PYTHON python3 HINTS $ENV{CONDA_PREFIX}/bin /usr/bin REQUIRED)
set(mpirun ${PROJECT_SOURCE_DIR}/scripts/mpirun)

# Runs the unittest module MODULE of the current folder. Further arguments set its environment.
function(add_python_test name module)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${CMAKE_COMMAND} -E env PYTHONDONTWRITEBYTECODE=1 MPIEXEC=${mpirun}
                   DISTOP=$<TARGET_FILE:distop> ${ARGN} ${DISTOP_PYTHON} -m unittest ${module})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE distop_report distop_fuzz distop_search GTest::gtest_main
                                         OpenMP::OpenMP_CXX)
target_include_directories(unit_tests PRIVATE unit)
target_compile_definitions(unit_tests PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
# Test code itself is not worth the optimiser's time.
target_compile_options(unit_tests PRIVATE -O0)
include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES LABELS unit)

foreach(processes 1 2 3 4)
  add_test(NAME scenarios.on_${processes}_processes
           COMMAND ${mpirun} -np ${processes} $<TARGET_FILE:distop> --backend cpu --brief
                   --scenario ${PROJECT_SOURCE_DIR}/scenarios)
endforeach()
add_test(NAME fuzz.on_3_processes
         COMMAND ${mpirun} -np 3 $<TARGET_FILE:distop> fuzz --backend cpu --cases 5000)
add_test(NAME fuzz.on_hard_fills
         COMMAND $<TARGET_FILE:distop> fuzz --backend cpu --cases 3000 --seed 1 --hard)
# Few cases of all ops reach a layer norm's streaming or a convolution's bands.
foreach(name_and_flags "all" "layer_norm;--op;layer_norm" "conv;--op;conv")
  list(POP_FRONT name_and_flags name)
  add_test(NAME fuzz.tiny_cache.${name}
           COMMAND $<TARGET_FILE:distop> fuzz --backend cpu --cases 3000 --seed 2 ${name_and_flags})
  set_tests_properties(fuzz.tiny_cache.${name} PROPERTIES ENVIRONMENT DISTOP_TINY_CACHE=1)
endforeach()
add_test(NAME fuzz.in_tiles_on_3_processes
         COMMAND ${mpirun} -np 3 $<TARGET_FILE:distop> fuzz --backend cpu --cases 1500 --tile 24)
add_test(NAME scenarios.in_tiles_on_2_processes
         COMMAND ${mpirun} -np 2 $<TARGET_FILE:distop> --backend cpu --brief --tile 64
                 --scenario ${PROJECT_SOURCE_DIR}/scenarios)

# Small enough for scripts/sanitize. Each takes another way between the processes.
foreach(name_and_flags "gathered;--cases;150" "in_place;--cases;60;--tile;64"
                       "backend_reference;--cases;60;--reference;backend")
  list(POP_FRONT name_and_flags name)
  add_test(NAME processes.${name} COMMAND ${mpirun} -np 3 $<TARGET_FILE:distop> fuzz --backend cpu
                                          --seed 1 ${name_and_flags})
  set_tests_properties(processes.${name} PROPERTIES LABELS processes)
endforeach()

add_subdirectory(cli)
add_subdirectory(product)
add_subdirectory(subjects)
add_subdirectory(cuda)
add_subdirectory(fuzz)
