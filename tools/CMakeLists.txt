add_executable(heddle-opt heddle-opt.cpp heddle/Files.cpp)
heddle_configure(heddle-opt)
target_link_libraries(heddle-opt PRIVATE HeddleTransform)

add_library(HeddlePlugin MODULE Plugin.cpp)
heddle_configure(HeddlePlugin)
set_target_properties(HeddlePlugin PROPERTIES PREFIX "")
target_link_libraries(HeddlePlugin PRIVATE HeddleTransform)

file(GLOB sources CONFIGURE_DEPENDS heddle/*.cpp)
add_executable(heddle ${sources})
heddle_configure(heddle)
target_link_libraries(heddle PRIVATE HeddleExecution)
# A header precompiled for a library does not suit an executable otherwise.
set_target_properties(heddle PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(heddle PRIVATE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
target_precompile_headers(heddle REUSE_FROM HeddlePrecompiled)
target_compile_definitions(heddle PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
add_executable(Heddle::heddle ALIAS heddle)
