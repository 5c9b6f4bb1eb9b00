# Run at every build. Rewrites OUTPUT only when the commit has changed, so nothing else rebuilds.
execute_process(
  COMMAND git -C "${SOURCE}" describe --always --dirty --abbrev=12 --exclude=*
  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit OR NOT EXISTS "${SOURCE}/.git")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT [[
#define SLUICE_VERSION "@VERSION@"
#define SLUICE_COMMIT "@commit@"
#define SLUICE_BUILD_TYPE "@BUILD_TYPE@"
]])
