# distop_layer(NAME [USES layer...] [SOURCES file...]) makes the library of lib/NAME, by default from
# all of its .cpp files. It does not build while any file of that folder includes a header of a layer
# that USES does not list. Only a layer that is already made can be listed, so there is no cycle.
function(distop_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;SOURCES" ${ARGN})
  set(lib ${PROJECT_SOURCE_DIR}/lib)
  if(NOT LAYER_SOURCES)
    file(GLOB_RECURSE LAYER_SOURCES CONFIGURE_DEPENDS ${lib}/${name}/*.cpp)
  endif()

  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}.includes_checked)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${lib}/${name}/*)
  list(JOIN LAYER_USES "," uses)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${files} ${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DLIB=${lib} -DLAYER=${name} -DUSES=${uses} -P ${script}
                     COMMAND ${CMAKE_COMMAND} -E touch ${stamp})

  add_library(distop_${name} STATIC ${LAYER_SOURCES} ${stamp})
  target_include_directories(distop_${name} PUBLIC ${lib})
  foreach(used ${LAYER_USES})
    if(NOT TARGET distop_${used})
      message(FATAL_ERROR "lib/${name} cannot use lib/${used}, which comes after it.")
    endif()
    target_link_libraries(distop_${name} PUBLIC distop_${used})
  endforeach()
endfunction()
