# Defines leasehold::shared and leasehold::static. leasehold::leasehold is the first of them, or the
# second if leasehold_USE_STATIC_LIBS is set. Link the CUDA libraries that you use yourself.

if(TARGET leasehold::leasehold)
  return()
endif()

get_filename_component(_leasehold_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${_leasehold_prefix}/include/leasehold/leasehold.h")
  # This file was reached through a link, such as /lib to /usr/lib.
  get_filename_component(_leasehold_prefix "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
  get_filename_component(_leasehold_prefix "${_leasehold_prefix}/../../../.." ABSOLUTE)
endif()

add_library(leasehold::shared SHARED IMPORTED)
set_target_properties(leasehold::shared PROPERTIES
  IMPORTED_LOCATION "${_leasehold_prefix}/lib/libleasehold.so.@VERSION@"
  IMPORTED_SONAME "libleasehold.so.@MAJOR@"
  INTERFACE_INCLUDE_DIRECTORIES "${_leasehold_prefix}/include")

add_library(leasehold::static STATIC IMPORTED)
set_target_properties(leasehold::static PROPERTIES
  IMPORTED_LOCATION "${_leasehold_prefix}/lib/libleasehold.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_leasehold_prefix}/include"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt")

add_library(leasehold::leasehold INTERFACE IMPORTED)
if(leasehold_USE_STATIC_LIBS)
  set_target_properties(leasehold::leasehold PROPERTIES INTERFACE_LINK_LIBRARIES leasehold::static)
else()
  set_target_properties(leasehold::leasehold PROPERTIES INTERFACE_LINK_LIBRARIES leasehold::shared)
endif()

unset(_leasehold_prefix)
