file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(HeddleRuntime STATIC ${sources})
add_library(Heddle::Runtime ALIAS HeddleRuntime)
heddle_configure(HeddleRuntime)
set_target_properties(HeddleRuntime PROPERTIES EXPORT_NAME Runtime)
target_include_directories(HeddleRuntime PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(HeddleRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
