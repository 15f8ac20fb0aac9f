file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(despina-unit-tests ${sources})
target_link_libraries(despina-unit-tests PRIVATE despina-eval despina-gpu despina-sim mlir GTest::gtest_main)
set_target_properties(despina-unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
# The precompiled header is for libraries, and serves only code that is compiled as theirs is.
set_target_properties(despina-unit-tests PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(despina-unit-tests PRIVATE -fPIC)
target_precompile_headers(despina-unit-tests REUSE_FROM mlir-headers)
