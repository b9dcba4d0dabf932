add_executable(heddle-api-test Api/MapFunction.cpp)
heddle_configure(heddle-api-test)
target_link_libraries(heddle-api-test PRIVATE HeddleMapping)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
