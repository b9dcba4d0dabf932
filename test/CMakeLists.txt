add_executable(heddle-api-test Api/MapFunction.cpp)
heddle_configure(heddle-api-test)
target_link_libraries(heddle-api-test PRIVATE HeddleMapping)

add_executable(heddle-list-contracts Api/ListContracts.cpp)
heddle_configure(heddle-list-contracts)
target_include_directories(heddle-list-contracts PRIVATE ../lib)
target_link_libraries(heddle-list-contracts PRIVATE HeddleCodegen)

add_executable(heddle-layouts Api/Layouts.cpp ../lib/Tile/Layout.cpp ../lib/Tile/Swizzle.cpp)
heddle_configure(heddle-layouts)
target_include_directories(heddle-layouts PRIVATE ../lib)
target_link_libraries(heddle-layouts PRIVATE HeddleTarget)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

if(HEDDLE_SANITIZE)
  # The parsers are built again here, with the coverage that guides libFuzzer.
  foreach(name Npy Inputs)
    add_executable(heddle-fuzz-${name} Fuzz/${name}.cpp ../lib/Execution/${name}.cpp)
    heddle_configure(heddle-fuzz-${name})
    target_include_directories(heddle-fuzz-${name} PRIVATE ../lib)
    target_compile_options(heddle-fuzz-${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(heddle-fuzz-${name} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(heddle-fuzz-${name} PRIVATE HeddleExecution)
  endforeach()
endif()

# The example is a project of its own. This tells clang-tidy how it is compiled.
add_library(heddle-example OBJECT EXCLUDE_FROM_ALL ../examples/compiler/Main.cpp)
heddle_configure(heddle-example)
target_link_libraries(heddle-example PRIVATE HeddleTransform)
