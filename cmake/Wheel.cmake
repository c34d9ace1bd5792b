# A wheel carries the program's libraries, for machines that lack them. It looks for them last, after
# the places where the build found them: under mpirun it must use that mpirun's own MPI.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:distop>" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|util|resolv|pthread)\\.so")
  set(spare "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/distop/spare")
  file(MAKE_DIRECTORY "${spare}")
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${spare}/${name}") # a wheel has no links
    # With a search path of its own, it would not inherit the program's.
    file(RPATH_REMOVE FILE "${spare}/${name}")
  endforeach()
]])

set(search_path)
foreach(library ${MPI_CXX_LIBRARIES} ${DNNL_LIBRARY} ${OPENBLAS_LIBRARY})
  cmake_path(GET library PARENT_PATH folder)
  list(APPEND search_path ${folder})
endforeach()
list(APPEND search_path ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} $ORIGIN/../lib/distop/spare)
set_target_properties(distop PROPERTIES INSTALL_RPATH "${search_path}")
# An RPATH also serves the libraries' own libraries, and a RUNPATH does not.
target_link_options(distop PRIVATE LINKER:--disable-new-dtags)
