# The clients and the examples, built in each way that a user may build them. On a GPU host nvcc compiles
# the C++. With TEST_DRIVER set to the test driver's folder, no CUDA toolkit is needed.

cmake_minimum_required(VERSION 3.18)
project(leasehold-tests C CXX)
enable_testing()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 14)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Werror>")
if(TEST_DRIVER)
  list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/../../test-driver")
else()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")
endif()

find_package(CUDAToolkit REQUIRED)
find_package(leasehold REQUIRED)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})
# Leasehold's warnings count, although it is an imported target.
get_target_property(headers leasehold::shared INTERFACE_INCLUDE_DIRECTORIES)
set_target_properties(leasehold::shared leasehold::static PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
include_directories("${headers}")

# The examples as their own CMakeLists.txt build them.
foreach(example runtime solver)
  add_subdirectory(../examples/${example} ${example})
  add_test(NAME examples/${example} COMMAND ${example})
endforeach()

# The benchmark's contenders are only compiled here.
add_library(contenders OBJECT ../bench/contenders.cpp ../bench/load.cpp)
target_link_libraries(contenders PRIVATE CUDA::cublas)

# A program that links no driver, with a stub of it first on the library path.
add_library(stub MODULE stubs/stub.c)
set_target_properties(stub PROPERTIES OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY stubs)
add_executable(behind_a_stub stubs/behind_a_stub.c)
target_link_libraries(behind_a_stub PRIVATE leasehold::shared)
add_test(NAME behind_a_stub COMMAND sh -c [[LD_LIBRARY_PATH=$0:$LD_LIBRARY_PATH exec "$1"]]
  $<TARGET_FILE_DIR:stub> $<TARGET_FILE:behind_a_stub>)

add_library(callbacks MODULE callbacks.c)
add_library(on_load MODULE on_load.c)
add_library(second_copy MODULE second_copy.c)
target_link_libraries(second_copy PRIVATE leasehold::static -Wl,--exclude-libs,ALL)
foreach(file legacy_file per_thread_file)
  add_library(${file} OBJECT clients/c_file.c)
  target_link_libraries(${file} PRIVATE CUDA::cublas)
endforeach()
target_compile_definitions(per_thread_file PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)

file(GLOB clients CONFIGURE_DEPENDS clients/*.cpp)
set(examples ../examples/runtime/runtime.cpp ../examples/solver/solver.cpp)
if(NOT TEST_DRIVER)
  set_source_files_properties(${clients} ${examples} PROPERTIES LANGUAGE CUDA)
endif()

# Adds a test for each case in `sources`, and 25 for a repeated one.
function(add_cases variant sources)
  foreach(source ${sources})
    file(STRINGS ${source} lines REGEX "^[A-Z_]*CASE\\(")
    string(REGEX MATCHALL "[A-Z_]*CASE\\([a-z0-9_]+" cases "${lines}")
    foreach(line ${cases})
      string(REGEX REPLACE ".*\\(" "" case ${line})
      add_test(NAME ${variant}/${case} COMMAND ${variant} ${case})
      if(line MATCHES "^DRIVER_" AND NOT TEST_DRIVER)
        set_tests_properties(${variant}/${case} PROPERTIES DISABLED ON)
      elseif(line MATCHES "^SERIAL_")
        set_tests_properties(${variant}/${case} PROPERTIES RUN_SERIAL ON)
      elseif(line MATCHES "^REPEATED_")
        foreach(run RANGE 2 25)
          add_test(NAME ${variant}/${case}/${run} COMMAND ${variant} ${case})
        endforeach()
      endif()
    endforeach()
  endforeach()
endfunction()

# Builds the clients and the examples with one set of options and libraries.
function(add_variant variant)
  cmake_parse_arguments(it "" "" "OPTIONS;LINK;WITHOUT" ${ARGN})
  set(sources ${clients})
  foreach(name ${it_WITHOUT})
    list(FILTER sources EXCLUDE REGEX "/${name}$")
  endforeach()
  add_executable(${variant} ${sources} clients/setting_lists.c
    $<TARGET_OBJECTS:legacy_file> $<TARGET_OBJECTS:per_thread_file>)
  add_dependencies(${variant} callbacks on_load second_copy)
  target_compile_definitions(${variant} PRIVATE VERSION="${leasehold_VERSION}"
    CALLBACKS="$<TARGET_FILE:callbacks>" SECOND_COPY="$<TARGET_FILE:second_copy>"
    ON_LOAD="$<TARGET_FILE:on_load>")
  add_cases(${variant} "${sources}")
  set(programs ${variant})
  foreach(source ${examples})
    get_filename_component(example ${source} NAME_WE)
    add_executable(${variant}-${example} ${source})
    add_test(NAME ${variant}/${example} COMMAND ${variant}-${example})
    list(APPEND programs ${variant}-${example})
  endforeach()
  foreach(program ${programs})
    target_compile_options(${program} PRIVATE "$<$<NOT:$<COMPILE_LANGUAGE:C>>:${it_OPTIONS}>")
    target_link_libraries(${program} PRIVATE ${it_LINK} CUDA::cuda_driver)
  endforeach()
endfunction()

if(TEST_DRIVER)
  add_test(NAME two_versions COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/two_versions/run.sh" "${headers}")
  add_variant(shared LINK leasehold::shared)
  add_variant(sanitized OPTIONS -DCUDA_API_PER_THREAD_DEFAULT_STREAM -DCUBLAS_VER_MAJOR=12
    -fsanitize=address -g1 LINK ${SANITIZED_LEASEHOLD} -fsanitize=address)
else()
  find_library(cudnn cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
  set(shared leasehold::shared CUDA::cudart CUDA::cublas CUDA::cublasLt CUDA::cusolver CUDA::cusparse ${cudnn})
  set(static leasehold::static CUDA::cudart_static CUDA::cublas_static CUDA::cublasLt_static)
  # The other libraries would bring in the shared cuBLAS, and guard_exit cannot reach a static one.
  set(shared_only libraries.cpp cudnn_capture.cpp guard_exit.cpp)
  add_variant(shared LINK ${shared})
  add_variant(shared-per-thread OPTIONS --default-stream=per-thread LINK ${shared})
  add_variant(static LINK ${static} WITHOUT ${shared_only})
  add_variant(static-per-thread OPTIONS --default-stream=per-thread LINK ${static} WITHOUT ${shared_only})
endif()
