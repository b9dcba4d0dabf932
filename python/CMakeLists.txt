find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With nanobind's core in a package of its own, one module serves every Python from 3.11 on.
# The package's name becomes a macro, in which clang-tidy would take a hyphen for a minus.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE BACKEND_MODULE nanobind_backend
  BACKEND_PYPI nanobind_backend STABLE_ABI_VERSION 3.11 ${sources})
heddle_configure(_native)
target_include_directories(_native PRIVATE ../runtime/src)
heddle_link_statically(_native HeddleRuntime)

if(SKBUILD)
  install(TARGETS _native DESTINATION heddle)
  install(PROGRAMS $<TARGET_FILE:heddle-static> DESTINATION heddle RENAME heddle)
  return()
endif()

# The build tree's python folder can be imported from, as it stands.
add_dependencies(_native heddle)
set(package ${CMAKE_CURRENT_BINARY_DIR}/heddle)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../bin/heddle ${package}/heddle SYMBOLIC)
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/heddle CONFIGURE_DEPENDS heddle/*.py*)
foreach(source ${sources} torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/heddle/${source} ${package}/${source} SYMBOLIC)
endforeach()
# As pyproject.toml has it, so that PyTorch finds the backend by its name.
set(record ${CMAKE_CURRENT_BINARY_DIR}/heddle-${PROJECT_VERSION}.dist-info)
file(WRITE ${record}/METADATA "Name: heddle\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${record}/entry_points.txt "[torch_dynamo_backends]\nheddle = heddle.torch:backend\n")
