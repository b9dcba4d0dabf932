cmake_minimum_required(VERSION 3.20)
project(Heddle VERSION 0.1.0 LANGUAGES C CXX)

option(HEDDLE_WERROR "Treat warnings as errors" OFF)
option(HEDDLE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(MLIR 22.1 REQUIRED CONFIG)
find_package(Threads REQUIRED)
include(cmake/Heddle.cmake)

add_subdirectory(runtime)
add_subdirectory(lib)
add_subdirectory(tools)
if(HEDDLE_BUILD_TESTS)
  add_subdirectory(test)
endif()
