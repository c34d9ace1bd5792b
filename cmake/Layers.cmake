# distop_layer(NAME [USES layer...] [SOURCES file...]) makes the library of lib/NAME.
#
# A layer can include only its own headers and those of the layers that it uses: each gets an
# include folder that holds nothing but a link to itself.
function(distop_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;SOURCES" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/lib/${name})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${folder} ${view}/${name} SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(distop_${name} STATIC ${sources} ${LAYER_SOURCES})
  target_include_directories(distop_${name} PUBLIC ${view})
  list(TRANSFORM LAYER_USES PREPEND distop_)
  target_link_libraries(distop_${name} PUBLIC ${LAYER_USES})
endfunction()
