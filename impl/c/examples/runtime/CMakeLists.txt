cmake_minimum_required(VERSION 3.18)
project(runtime CXX)

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
find_package(leasehold REQUIRED)

add_executable(runtime runtime.cpp)
target_compile_features(runtime PRIVATE cxx_std_14)
target_link_libraries(runtime PRIVATE leasehold::leasehold CUDA::cublas CUDA::cuda_driver Threads::Threads)
