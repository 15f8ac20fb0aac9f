#include "support/Error.h"

#include <gtest/gtest.h>

TEST(Error, BrokenInvariantNamesItsSourceFile) {
  try {
    despina::require(false, "two and two make four");
    FAIL();
  } catch (const despina::CompilerBug &bug) {
    EXPECT_TRUE(std::string(bug.what()).starts_with("two and two make four (ErrorTest.cpp:"));
  }
}
