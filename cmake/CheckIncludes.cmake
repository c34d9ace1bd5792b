# Fails if a file under LIB/LAYER includes a header of any layer but its own and those in USES, or
# names a header in a way that hides its layer.
# Usage: cmake -DLIB=folder -DLAYER=name -DUSES=first,second -P CheckIncludes.cmake
cmake_minimum_required(VERSION 3.22)

string(REPLACE "," ";" allowed "${LAYER},${USES}")
file(GLOB_RECURSE files RELATIVE ${LIB} ${LIB}/${LAYER}/*pp ${LIB}/${LAYER}/*.h ${LIB}/${LAYER}/*.cu)
foreach(file ${files})
  file(STRINGS ${LIB}/${file} lines REGEX "^[ \t]*#[ \t]*include")
  foreach(line ${lines})
    string(REGEX MATCH "include[ \t]*[<\"]([^>\"]+)" found "${line}")
    set(header "${CMAKE_MATCH_1}")
    if(NOT found OR header MATCHES "^[./]|\\.\\.")
      message(SEND_ERROR "lib/${file}: name a header by its path under lib, not as in: ${line}")
    elseif(header MATCHES "^([^/]+)/")
      if(IS_DIRECTORY ${LIB}/${CMAKE_MATCH_1} AND NOT CMAKE_MATCH_1 IN_LIST allowed)
        message(SEND_ERROR "lib/${file} includes ${header}, but lib/${LAYER} may use only: ${USES}")
      endif()
    endif()
  endforeach()
endforeach()
