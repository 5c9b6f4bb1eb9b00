set(SLUICE_KERNEL_DIR "/lib/modules/${CMAKE_HOST_SYSTEM_VERSION}/build"
    CACHE PATH "The headers of the kernel that sluice.ko is for")
if(NOT EXISTS "${SLUICE_KERNEL_DIR}/Makefile")
  message(FATAL_ERROR "SLUICE_KMOD needs kernel headers, and there are none in ${SLUICE_KERNEL_DIR}. "
                      "Install them, or set SLUICE_KERNEL_DIR.")
endif()
find_program(SLUICE_MAKE NAMES gmake make REQUIRED)

# Kbuild writes its output next to the sources, so it builds in a copy. The target always runs, and
# Kbuild decides what is out of date.
file(GLOB sources CONFIGURE_DEPENDS Kbuild *.c *.h)
list(FILTER sources EXCLUDE REGEX "(\\.mod\\.c|/features\\.h)$")
set(copy "${CMAKE_CURRENT_BINARY_DIR}/module")
add_custom_target(
  sluice_kmod ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory "${copy}"
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${sources} "${copy}"
  COMMAND "${SLUICE_MAKE}" -s -C "${SLUICE_KERNEL_DIR}" "M=${copy}" modules
  BYPRODUCTS "${copy}/sluice.ko"
  COMMENT "Building sluice.ko"
  VERBATIM)
