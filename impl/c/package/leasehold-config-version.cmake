# Each release serves programs that were written for an earlier one. The CMake that is looking for
# Leasehold writes that rule, so that installing Leasehold needs no CMake.

include(CMakePackageConfigHelpers)
set(rule "${CMAKE_BINARY_DIR}/CMakeFiles/leasehold-@VERSION@-version.cmake")
write_basic_package_version_file("${rule}" VERSION "@VERSION@" COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
include("${rule}")
