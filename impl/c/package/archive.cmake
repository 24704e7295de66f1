# For FetchContent or add_subdirectory of this folder, which holds Leasehold ready built. It gives the
# same targets as find_package(leasehold).

cmake_minimum_required(VERSION 3.18)
project(leasehold LANGUAGES NONE)

if(TARGET leasehold::leasehold)
  return()
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Leasehold's C library is for Linux only.")
endif()

include(lib/cmake/leasehold/leasehold-config.cmake)
set_target_properties(leasehold::leasehold leasehold::shared leasehold::static PROPERTIES IMPORTED_GLOBAL ON)
set(leasehold_VERSION "@VERSION@" CACHE INTERNAL "")

# An installed program needs the library beside it. EXCLUDE_FROM_ALL leaves this out.
install(DIRECTORY include lib share DESTINATION . COMPONENT leasehold USE_SOURCE_PERMISSIONS)
