# Stands in for CMake's module of this name. Put this folder in CMAKE_MODULE_PATH, and set TEST_DRIVER
# to the folder that build.sh prints.

if(NOT EXISTS "${TEST_DRIVER}/libcuda.so.1")
  message(FATAL_ERROR "Set TEST_DRIVER to the folder that `make -s test-driver` prints.")
endif()

foreach(library cuda_driver cudart cublas cublasLt cusolver cusparse)
  if(NOT TARGET CUDA::${library})
    add_library(CUDA::${library} INTERFACE IMPORTED)
    target_include_directories(CUDA::${library} INTERFACE "${CMAKE_CURRENT_LIST_DIR}/include")
    target_link_libraries(CUDA::${library} INTERFACE "${TEST_DRIVER}/libcuda.so.1")
  endif()
endforeach()
set(CUDAToolkit_FOUND TRUE)
