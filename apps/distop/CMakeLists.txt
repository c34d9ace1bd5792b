# All but main(), so that a test can run the program on a backend of its own.
add_library(distop_program STATIC completion.cpp documents.cpp flags.cpp fuzzing.cpp help.cpp
                                  inline_case.cpp options.cpp program.cpp scenarios.cpp selection.cpp
                                  side_by_side.cpp teams.cpp testing.cpp usage.cpp)
target_include_directories(distop_program PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(distop_program PUBLIC distop_report distop_search PRIVATE CLI11::CLI11)
target_compile_definitions(distop_program PRIVATE DISTOP_VERSION="${PROJECT_VERSION}"
                                                  DISTOP_CUDA_LIBRARIES="${DISTOP_CUDA_LIBRARIES}")
# CLI11 is slow to compile, and runs once.
set_source_files_properties(flags.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

add_executable(distop main.cpp)
target_link_libraries(distop PRIVATE distop_program)
