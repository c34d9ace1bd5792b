# Fails if a file under LIB/LAYER includes a header of any layer but its own and those in USES, or
# names a header in a way that hides its layer.
# Usage: cmake -DLIB=folder -DLAYER=name -DUSES=first,second -P CheckIncludes.cmake
cmake_minimum_required(VERSION 3.22)

string(REPLACE "," ";" allowed "${LAYER},${USES}")
file(GLOB_RECURSE files RELATIVE ${LIB} ${LIB}/${LAYER}/*)
list(FILTER files EXCLUDE REGEX "(CMakeLists\\.txt|\\.html)$")
foreach(file ${files})
  file(READ ${LIB}/${file} text)
  # These would join or split the items of a list.
  string(REGEX REPLACE "[][;\\\\]" "" text "\n${text}")
  string(REGEX MATCHALL "\n[ \t]*#[ \t]*include[^\n]*" lines "${text}")
  foreach(line ${lines})
    string(STRIP "${line}" line)
    string(REGEX MATCH "^#[ \t]*include[ \t]*[<\"]([^>\"]+)" found "${line}")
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
