# The program finds its CUDA module and its Python package relative to itself, so an installation can
# be moved.
set_target_properties(distop PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS distop RUNTIME DESTINATION bin)
install(FILES lib/ops/include/distop/plugin.h DESTINATION include/distop)
install(DIRECTORY scenarios configs DESTINATION share/distop)
install(DIRECTORY docs/examples/plugin DESTINATION share/distop/examples)
install(DIRECTORY apps/python/distop DESTINATION share/distop/python PATTERN __pycache__ EXCLUDE)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/distop/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/apps/python/distop
     ${PROJECT_BINARY_DIR}/share/distop/python/distop SYMBOLIC)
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
if(CUDNN_LIBRARY)
  cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
endif()
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CUDAToolkit_LIBRARY_DIR} ${cudnn_folder})
include(CPack)
