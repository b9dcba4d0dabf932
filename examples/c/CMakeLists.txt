cmake_minimum_required(VERSION 3.21)
# The runtime is written in C++, so the link needs its standard library.
project(Saxpy LANGUAGES C CXX)

set(DEVICE cuda CACHE STRING "Where the kernel runs: cuda or cpu")
find_package(Heddle 0.1 REQUIRED COMPONENTS Runtime)

add_custom_command(OUTPUT saxpy.o saxpy.h
  COMMAND Heddle::heddle compile ${PROJECT_SOURCE_DIR}/saxpy.mlir
          --emit object --device ${DEVICE} -o saxpy.o
  DEPENDS saxpy.mlir Heddle::heddle VERBATIM)

add_executable(saxpy main.c ${PROJECT_BINARY_DIR}/saxpy.o)
target_include_directories(saxpy PRIVATE ${PROJECT_BINARY_DIR})
target_compile_definitions(saxpy PRIVATE
  DEVICE=$<IF:$<STREQUAL:${DEVICE},cpu>,HeddleDeviceCpu,HeddleDeviceCuda>)
target_link_libraries(saxpy PRIVATE Heddle::Runtime)
