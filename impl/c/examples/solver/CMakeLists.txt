cmake_minimum_required(VERSION 3.18)
project(solver CXX)

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
find_package(leasehold REQUIRED)

add_executable(solver solver.cpp)
target_compile_features(solver PRIVATE cxx_std_14)
target_link_libraries(solver PRIVATE leasehold::leasehold CUDA::cublas CUDA::cudart Threads::Threads)
