// A crash in contained work becomes an exception, and a crash elsewhere still ends the process.
#include "support/Contain.h"
#include "tile/LlvmSetup.h"
#include "tile/Module.h"

#include <gtest/gtest.h>
#include <llvm/Support/ErrorHandling.h>

#include <sys/mman.h>
#include <thread>

using namespace despina;

static int readForbiddenPage() {
  static void *const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *static_cast<volatile int *>(page);
}

static int recurse(const volatile int &above) {
  const volatile int depth = above + 1;
  return depth < 0 ? 0 : recurse(depth) + depth;
}

TEST(Contain, GivesTheResultOrTheException) {
  EXPECT_EQ(contained([] { return 7; }), 7);
  EXPECT_THROW(contained([]() -> int { throw std::range_error(""); }), std::range_error);
}

TEST(Contain, SurvivesAgainAndNested) {
  auto inner = [] {
    EXPECT_THROW(contained(readForbiddenPage), CompilerBug);
    return readForbiddenPage();
  };
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_THROW(contained(inner), CompilerBug);
}

TEST(Contain, SurvivesAStackOverflow) {
  const int top = 0;
  std::thread([&] { EXPECT_THROW(contained([&] { return recurse(top); }), CompilerBug); }).join();
}

TEST(Contain, LlvmsFatalErrorsAreExceptions) {
  const tile::Module module;
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_THROW(llvm::report_fatal_error("gave up"), LlvmFailure);
}

TEST(ContainDeathTest, LeavesOtherCrashesAlone) {
  contained([] { return 0; });
  EXPECT_DEATH(readForbiddenPage(), "");
}
