# What `cmake --install` and CPack deliver. The runtime is exported apart from the
# compiler, so that a program which only links objects needs no MLIR.
include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Heddle)

install(TARGETS HeddleRuntime heddle heddle-opt EXPORT HeddleRuntimeTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS HeddleHeaders HeddleTarget HeddleIR HeddleAnalysis HeddleMapping
  HeddleSchedule HeddleTransform HeddleCodegen HeddleExecution HeddlePlugin
  EXPORT HeddleCompilerTargets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT HeddleRuntimeTargets NAMESPACE Heddle:: DESTINATION ${package})
install(EXPORT HeddleCompilerTargets NAMESPACE Heddle:: DESTINATION ${package})
install(DIRECTORY include/ runtime/include/ ${PROJECT_BINARY_DIR}/include/
  TYPE INCLUDE PATTERN *.cpp.inc EXCLUDE)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

configure_package_config_file(cmake/HeddleConfig.cmake.in HeddleConfig.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/HeddleConfig.cmake
  ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME heddle)
set(CPACK_PACKAGE_CONTACT "The Heddle project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Maps MLIR's parallel loops onto GPUs")
set(CPACK_PACKAGE_DESCRIPTION
  "A command, a plugin for mlir-opt and a C++ library that map, compile, run and check kernels.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libmlir-22-dev, llvm-22-dev, mlir-22-tools")
include(CPack)
