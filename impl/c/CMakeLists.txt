# For FetchContent or add_subdirectory of the repository. It builds Leasehold with cargo while CMake
# configures, and then uses the result just as it would use the archive of `make dist`.

cmake_minimum_required(VERSION 3.18)
project(leasehold-source LANGUAGES NONE)

if(TARGET leasehold::leasehold)
  return()
endif()
if(NOT CMAKE_HOST_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Leasehold's C library is for Linux only.")
endif()

find_program(leasehold_CARGO cargo PATHS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT leasehold_CARGO)
  message(FATAL_ERROR "Building Leasehold from its repository needs cargo. The archive of `make dist` needs no Rust.")
endif()
set(target "$ENV{CARGO_TARGET_DIR}")
if(NOT target)
  set(target "${PROJECT_BINARY_DIR}/cargo")
endif()

message(STATUS "Building Leasehold with ${leasehold_CARGO}")
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env "CARGO=${leasehold_CARGO}" "CARGO_TARGET_DIR=${target}"
    "${PROJECT_SOURCE_DIR}/package/stage.sh" "${PROJECT_BINARY_DIR}/staged"
  OUTPUT_QUIET RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "Leasehold could not be built.")
endif()

# A change to any of these has the next build configure again.
file(GLOB_RECURSE sources src/* include/* package/* ../src/* ../../model/src/*)
file(GLOB manifests Cargo.toml ../Cargo.toml ../../model/Cargo.toml ../../Cargo.*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources} ${manifests})

add_subdirectory("${PROJECT_BINARY_DIR}/staged" targets)
