find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS
  native/Arrays.cpp native/Faults.cpp native/Module.cpp native/Program.cpp)
heddle_configure(_native)
target_include_directories(_native SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(_native PRIVATE
  $<TARGET_PROPERTY:HeddleHeaders,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(_native PRIVATE HeddleRuntime LLVM)
add_dependencies(_native heddle)

if(SKBUILD)
  install(TARGETS _native heddle DESTINATION heddle)
  return()
endif()

# The build tree's python folder can be imported from, as it stands.
set(package ${CMAKE_CURRENT_BINARY_DIR}/heddle)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin/heddle ${package}/heddle SYMBOLIC)
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/heddle CONFIGURE_DEPENDS heddle/*.py*)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/heddle/${source} ${package}/${source} SYMBOLIC)
endforeach()
