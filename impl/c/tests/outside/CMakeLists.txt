cmake_minimum_required(VERSION 3.18)
project(outside C)

find_package(leasehold 0.1 REQUIRED)
add_executable(outside outside.c)
target_link_libraries(outside PRIVATE leasehold::leasehold)
