set(SLUICE_REPORT_PYTHON /usr/bin/python3 CACHE FILEPATH
    "The Python that runs sluice-report; `plot` needs matplotlib and SciPy in it")

# The launcher looks for its package in ../share/sluice, so the two can be moved together.
configure_file(launcher.py "${PROJECT_BINARY_DIR}/bin/sluice-report" @ONLY
               FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                WORLD_READ WORLD_EXECUTE)
set(packages "${PROJECT_SOURCE_DIR}/python")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${packages}" "${packages}/sluice_report/*.py")
foreach(module IN LISTS modules)
  configure_file("${packages}/${module}" "${PROJECT_BINARY_DIR}/share/sluice/${module}" COPYONLY)
endforeach()
