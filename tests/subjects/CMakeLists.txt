set(DISTOP_FRAMEWORKS ${PROJECT_SOURCE_DIR}/build-frameworks/bin/python CACHE FILEPATH
    "A Python with the packages of scripts/test-requirements.txt")

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(file ${modules})
  cmake_path(GET file STEM module)
  string(REPLACE test_ subjects. name ${module})
  add_python_test(${name} ${module} FRAMEWORKS=${DISTOP_FRAMEWORKS} BUILD=${PROJECT_BINARY_DIR}
                  WERROR=${DISTOP_WERROR} CXX=${CMAKE_CXX_COMPILER})
  set_tests_properties(${name} PROPERTIES LABELS subjects COST 100)
endforeach()

# Fewer cases and less patience than by default, which scripts/twins.py keeps to.
foreach(framework torch dtensor jax mpi)
  add_test(NAME subjects.twins_on_${framework}
           COMMAND ${DISTOP_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/twins.py --seeds 1 --cases 25
                   --timeout 8 --distop $<TARGET_FILE:distop> --python ${DISTOP_FRAMEWORKS}
                   --filter test_${framework}.py::*)
  set_tests_properties(subjects.twins_on_${framework} PROPERTIES LABELS subjects COST 100)
endforeach()
