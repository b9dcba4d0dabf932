if(HEDDLE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# Settings that every Heddle target shares.
function(heddle_configure target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_compile_options(${target} PRIVATE -Wall -Wextra
    $<$<BOOL:${HEDDLE_WERROR}>:-Werror>)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    INSTALL_RPATH_USE_LINK_PATH ON
    POSITION_INDEPENDENT_CODE ON
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

add_library(HeddleHeaders INTERFACE)
target_include_directories(HeddleHeaders INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(HeddleHeaders SYSTEM INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(HeddleHeaders INTERFACE MLIR LLVM)
# MLIR's headers declare debug-only functions that a release build lacks.
if(NOT LLVM_ENABLE_ASSERTIONS)
  target_compile_definitions(HeddleHeaders INTERFACE NDEBUG)
endif()
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(HeddleHeaders INTERFACE -fno-rtti)
endif()

add_custom_target(HeddleGenerated)

# heddle_tablegen(Dir/File.td Output.inc FLAGS...) writes Output.inc beside
# File.td's place in the build tree.
function(heddle_tablegen source output)
  cmake_path(GET source PARENT_PATH folder)
  set(input ${PROJECT_SOURCE_DIR}/include/heddle/${source})
  set(result ${PROJECT_BINARY_DIR}/include/heddle/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/heddle/${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${result}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} ${includes}
            ${input} -o ${result}
    DEPENDS ${input})
  add_custom_target(Heddle${output} DEPENDS ${result})
  add_dependencies(HeddleGenerated Heddle${output})
endfunction()

# One precompiled header, which cuts a file's build from 20 s to a few.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(HeddlePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
heddle_configure(HeddlePrecompiled)
target_link_libraries(HeddlePrecompiled PRIVATE HeddleHeaders)
# An upgraded package dates its headers in the past, where Clang sees it and Ninja does not.
target_compile_options(HeddlePrecompiled PRIVATE
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_precompile_headers(HeddlePrecompiled PRIVATE
  ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)

# heddle_library(Name [FOLDERS others...] [LINKS dependencies...]) builds the folder Name, with
# any others, as HeddleName. Private headers are named from lib/.
function(heddle_library name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "FOLDERS;LINKS")
  set(patterns ${name} ${_FOLDERS})
  list(TRANSFORM patterns APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(Heddle${name} STATIC ${sources})
  add_library(Heddle::${name} ALIAS Heddle${name})
  set_target_properties(Heddle${name} PROPERTIES EXPORT_NAME ${name})
  heddle_configure(Heddle${name})
  target_include_directories(Heddle${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(Heddle${name} PUBLIC HeddleHeaders ${_LINKS})
  target_precompile_headers(Heddle${name} REUSE_FROM HeddlePrecompiled)
  add_dependencies(Heddle${name} HeddleGenerated)
endfunction()

# Links what `target` uses of LLVM's and MLIR's archives, so that it runs without them.
# They are named as files, since as targets they would bring the shared libraries with them.
function(heddle_link_statically target)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  find_library(HEDDLE_ZLIB_ARCHIVE libz.a REQUIRED)
  find_library(HEDDLE_ZSTD_ARCHIVE libzstd.a REQUIRED)
  target_include_directories(${target} SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE
    $<TARGET_PROPERTY:HeddleHeaders,INTERFACE_COMPILE_DEFINITIONS>)
  target_link_libraries(${target} PRIVATE -Wl,--start-group ${ARGN} ${archives} -Wl,--end-group
    ${HEDDLE_ZLIB_ARCHIVE} ${HEDDLE_ZSTD_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS})
  # Hidden, since the process may hold another LLVM, such as Triton's.
  target_link_options(${target} PRIVATE -Wl,--gc-sections -Wl,--exclude-libs,ALL)
endfunction()
