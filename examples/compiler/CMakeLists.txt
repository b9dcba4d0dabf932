cmake_minimum_required(VERSION 3.21)
project(TinyCompiler LANGUAGES C CXX)

set(HEDDLE_GIT_URL "" CACHE STRING "Where to fetch Heddle from, if it is not installed")
set(HEDDLE_GIT_TAG main CACHE STRING "The commit to fetch")

if(HEDDLE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Heddle GIT_REPOSITORY ${HEDDLE_GIT_URL} GIT_TAG ${HEDDLE_GIT_TAG})
  FetchContent_MakeAvailable(Heddle)
else()
  find_package(Heddle 0.1 REQUIRED)
endif()

add_executable(tiny-compiler Main.cpp)
target_link_libraries(tiny-compiler PRIVATE Heddle::Transform)
