# Programs that exit beside busy workers, with everything shared or everything static, and as a program or a plugin.
# The folder also builds by itself, for scripts/gpu-exits.sh. The test driver has no static form.

cmake_minimum_required(VERSION 3.18)
project(leasehold-exits C CXX)
enable_testing()

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
if(NOT TARGET leasehold::shared)
  find_package(leasehold REQUIRED)
endif()
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(exit-main OBJECT main.cpp)
add_library(exit-workers OBJECT workers.cpp)
target_link_libraries(exit-workers PRIVATE leasehold::shared CUDA::cublas)
add_library(own-shared SHARED own.c)
add_library(own-static STATIC own.c)

set(shared own-shared leasehold::shared CUDA::cudart CUDA::cublas)
if(TEST_DRIVER)
  set(static own-static leasehold::static CUDA::cublas)
else()
  set(static own-static leasehold::static CUDA::cudart_static CUDA::cublas_static CUDA::cublasLt_static)
endif()

add_executable(exit-host $<TARGET_OBJECTS:exit-main>)
foreach(form shared static)
  add_executable(exit-${form} $<TARGET_OBJECTS:exit-main> $<TARGET_OBJECTS:exit-workers>)
  add_library(exit-plugin-${form} MODULE $<TARGET_OBJECTS:exit-workers>)
  foreach(target exit-${form} exit-plugin-${form})
    target_link_libraries(${target} PRIVATE ${${form}})
  endforeach()
  foreach(seed RANGE 7)
    add_test(NAME exit/${form}/${seed} COMMAND exit-${form} ${seed})
    add_test(NAME exit/plugin-${form}/${seed} COMMAND exit-host ${seed} $<TARGET_FILE:exit-plugin-${form}>)
  endforeach()
  # Those tests would say nothing of the guard if this one did not crash. xargs stops at the first run that does.
  add_test(NAME exit/${form}/unguarded COMMAND sh -c
    [[seq 5 8 800 | LEASEHOLD_GUARD_EXIT=0 xargs -n 1 "$0" 2>&1 | grep 'own library']] $<TARGET_FILE:exit-${form}>)
endforeach()

# When only a library links Leasehold, libc comes before it in the loader's search.
add_library(exit-library SHARED $<TARGET_OBJECTS:exit-workers>)
target_link_libraries(exit-library PRIVATE ${shared})
add_executable(exit-indirect $<TARGET_OBJECTS:exit-main>)
target_link_libraries(exit-indirect PRIVATE -Wl,--no-as-needed exit-library)
foreach(seed 1 3 5 7)
  add_test(NAME exit/indirect/${seed} COMMAND exit-indirect ${seed})
endforeach()

# In a program that is not position-independent, the address of a library's function is that of a stub.
add_executable(exit-fixed $<TARGET_OBJECTS:exit-main> workers.cpp)
set_target_properties(exit-fixed PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(exit-fixed PRIVATE -fno-pie)
target_link_libraries(exit-fixed PRIVATE ${shared} -no-pie)
add_test(NAME exit/fixed COMMAND exit-fixed 5)
