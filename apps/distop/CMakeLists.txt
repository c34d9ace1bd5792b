add_library(distop_log STATIC log.cpp)
target_link_libraries(distop_log PRIVATE spdlog::spdlog)

# All but main(), so that a test can run the program on a backend of its own.
add_library(distop_program STATIC batch.cpp flags.cpp fuzzing.cpp program.cpp scenarios.cpp)
target_include_directories(distop_program PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(distop_program PUBLIC distop_report PRIVATE CLI11::CLI11 distop_log)
set_source_files_properties(program.cpp PROPERTIES COMPILE_DEFINITIONS
  "DISTOP_VERSION=\"${PROJECT_VERSION}\";DISTOP_CUDA_LIBRARIES=\"${DISTOP_CUDA_LIBRARIES}\"")

add_executable(distop main.cpp)
target_link_libraries(distop PRIVATE distop_program)
