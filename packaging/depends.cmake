# Run by cpack. Finds the Debian package that owns each file that this build used, and adds it to
# Depends. CPack itself covers only the system's shared libraries, and silently skips any others.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

# Sets `owner` to the package that has the file, or to nothing.
function(find_owner file)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  file(REAL_PATH "${folder}" folder)
  # dpkg knows a file under /lib or under /usr/lib, although the two are the same folder.
  string(REGEX REPLACE "^/usr/lib" "/lib" unmerged "${folder}")
  execute_process(COMMAND dpkg-query --search "${folder}/${name}" "${unmerged}/${name}"
                  OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCH "(^|\n)([a-z0-9][a-z0-9.+-]*)[:,]" found "${found}")
  set(owner "${CMAKE_MATCH_2}" PARENT_SCOPE)
endfunction()

set(files ${CPACK_SLUICE_NEEDED_FILES})
if(CPACK_SLUICE_PROGRAM)
  execute_process(COMMAND ldd "${CPACK_SLUICE_PROGRAM}" OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> /[^\n]* \\(" libraries "${listing}")
  list(TRANSFORM libraries REPLACE "^=> (.*) \\($" "\\1")
  # The package has its own libcudart.
  list(FILTER libraries EXCLUDE REGEX "^(/usr)?/lib(64)?/|/libcudart\\.so")
  list(APPEND files ${libraries})
endif()

set(owners "")
foreach(file IN LISTS files)
  find_owner("${file}")
  if(NOT owner)
    message(FATAL_ERROR "This build uses ${file}, which no Debian package owns, so a .deb could not "
                        "depend on it. Use cmake --install, or cpack -G TGZ.")
  endif()
  list(APPEND owners ${owner})
endforeach()

# The View API is header-only, so a Kokkos that no package owns is no error. Users supply their own.
if(CPACK_SLUICE_KOKKOS_FILE)
  find_owner("${CPACK_SLUICE_KOKKOS_FILE}")
  list(APPEND owners ${owner})
endif()
list(REMOVE_DUPLICATES owners)
list(FILTER owners EXCLUDE REGEX "^python3-minimal$")
list(JOIN owners ", " owners)
string(APPEND CPACK_DEBIAN_SLUICE_PACKAGE_DEPENDS ", ${owners}")
