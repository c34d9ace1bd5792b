# The program finds its CUDA module relative to itself, so an installation can be moved.
set_target_properties(distop PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS distop RUNTIME DESTINATION bin)
install(FILES include/distop/plugin.h DESTINATION include/distop)
install(DIRECTORY scenarios configs examples DESTINATION share/distop)
install(FILES README.md DESTINATION share/doc/distop)
install(DIRECTORY docs DESTINATION share/doc/distop PATTERN __pycache__ EXCLUDE)

set(schema ${PROJECT_BINARY_DIR}/scenario.schema.json)
add_custom_command(OUTPUT ${schema} COMMAND distop schema > ${schema} DEPENDS distop)
install(FILES ${schema} DESTINATION share/distop)
add_custom_target(product ALL DEPENDS distop ${schema})

if(TARGET distop_cuda)
  add_dependencies(product distop_cuda)
  install(TARGETS distop_cuda LIBRARY DESTINATION lib/distop)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The distop project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CUDA's libraries are optional at run time, so they must not become dependencies.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDAToolkit_LIBRARY_DIR})
include(CPack)
