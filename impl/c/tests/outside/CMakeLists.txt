# A user's project, which takes Leasehold in the way that its options say.

cmake_minimum_required(VERSION 3.18...3.24)
project(outside C)

if(FETCH)
  include(FetchContent)
  FetchContent_Declare(leasehold ${FETCH})
  FetchContent_MakeAvailable(leasehold)
elseif(SUBDIRECTORY)
  # Two parts of one project may each add it.
  add_subdirectory("${SUBDIRECTORY}" first)
  add_subdirectory("${SUBDIRECTORY}" second)
else()
  find_package(leasehold 0.1 REQUIRED)
endif()

add_executable(outside outside.c)
target_compile_definitions(outside PRIVATE VERSION="${leasehold_VERSION}")
target_link_libraries(outside PRIVATE leasehold::leasehold)

set_target_properties(outside PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS outside)
