add_executable(heddle-opt heddle-opt.cpp)
heddle_configure(heddle-opt)
target_link_libraries(heddle-opt PRIVATE HeddleTransform)

add_library(HeddlePlugin MODULE Plugin.cpp)
heddle_configure(HeddlePlugin)
set_target_properties(HeddlePlugin PROPERTIES PREFIX "")
target_link_libraries(HeddlePlugin PRIVATE HeddleTransform)
