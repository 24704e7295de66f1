cmake_minimum_required(VERSION 3.19)
project(version NONE)

find_package(leasehold ${REQUEST} REQUIRED)
