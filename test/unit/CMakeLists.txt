file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(despina-unit-tests ${sources})
target_link_libraries(despina-unit-tests PRIVATE despina-eval despina-gpu despina-sim mlir GTest::gtest_main)
set_target_properties(despina-unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
