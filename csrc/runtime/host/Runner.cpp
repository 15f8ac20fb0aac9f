#include "runtime/host/Runner.h"

#include "support/Contain.h"

#include <cstdarg>
#include <cstdio>

namespace despina::runtime {

namespace {

/// A poll takes the interpreter lock, which a busy Python thread may keep for 5 ms.
constexpr std::chrono::milliseconds PollInterval(100);
constexpr size_t MostBytesBuffered = 64 << 10;

std::string programName(uint64_t number, const std::array<uint32_t, 3> &grid) {
  return "(" + std::to_string(number % grid[0]) + ", " +
         std::to_string(number / grid[0] % grid[1]) + ", " +
         std::to_string(number / grid[0] / grid[1]) + ")";
}

std::string atElement(uint64_t index, const std::vector<int64_t> &shape) {
  std::string coordinates;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    coordinates.insert(0, (axis ? ", " : "") + std::to_string(index % shape[axis]));
  return shape.empty() ? "" : " at element [" + coordinates + "]";
}

} // namespace

void GridRun::fail(uint64_t program, std::exception_ptr error) {
  const std::scoped_lock lock(mutex);
  if (program < limit()) {
    failedProgram = program;
    // Destroying a Python exception takes the interpreter lock, so not under this one.
    std::swap(failure, error);
  }
}

void GridRun::throwFailure() const {
  if (failure)
    std::rethrow_exception(failure);
}

void GridRun::poll(Clock::time_point now) {
  if (!isOnLauncher() || now < nextPoll)
    return;
  const bool isFirst = nextPoll == Clock::time_point();
  nextPoll = now + PollInterval;
  if (!isFirst && launch.poll)
    guard(launch.poll);
}

Runner::Runner(GridRun &run) : run(run), area(run.manifest.scratchBytes) {
  parameters = run.launch.parameters.data();
  static_assert(sizeof(MemoryRange) == 2 * sizeof *storage);
  storage = reinterpret_cast<const uint64_t *>(run.launch.storage.data());
  scratch = area.data();
  print = onPrint;
  fail = onFail;
  wait = onWaitTrip;
  lock = onLock;
  mayWrite = onWrite;
  std::ranges::copy(run.launch.grid, grid);
#ifdef __aarch64__
  // Another core may have written the code, and this one may have fetched what was there before.
  asm volatile("isb" ::: "memory");
#endif
}

void Runner::runPrograms(ProgramRange programs) {
  firstRunning = programs.first;
  // That sanitizer looks for a signature before the function, where nothing may be mapped.
  auto call = [&]() __attribute__((no_sanitize("function"))) {
    run.entry(this, programs.first, std::min(programs.last, run.limit()));
  };
  if (const std::optional<Crash> crash =
          contain([](void *each) { (*static_cast<decltype(call) *>(each))(); }, &call)) [[unlikely]]
    run.fail(programs.first,
             std::make_exception_ptr(KernelError(
                 "illegal memory access in kernel '" + run.name + "' (" + crash->describe() +
                     "). To find the line, run it with DESPINA_BACKEND=reference",
                 {})));
  pageLock.release(); // A crash may have left it held.
  flush();
}

void Runner::flush() {
  if (printed.empty())
    return;
  const size_t length = printed.rfind('\n') + 1;
  run.guard([&] {
    if (run.launch.print)
      run.launch.print(std::string_view(printed).substr(0, length));
    else
      std::fwrite(printed.data(), 1, length, stdout);
  });
  printed.erase(0, length);
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): generated code calls it as C would.
void Runner::onPrint(Worker *worker, const char *format, ...) {
  Runner &self = *static_cast<Runner *>(worker);
  char *formatted = nullptr;
  va_list arguments;
  va_start(arguments, format);
  const int length = vasprintf(&formatted, format, arguments);
  va_end(arguments);
  self.run.guard([&] {
    if (length < 0)
      throw std::bad_alloc();
    const std::unique_ptr<char, decltype(&std::free)> text(formatted, std::free);
    self.printed.append(text.get(), length);
  });
  if (self.printed.size() > MostBytesBuffered)
    self.flush();
}

void Runner::onFail(Worker *worker, uint32_t assertion, uint64_t program, uint64_t element) {
  GridRun &run = static_cast<Runner *>(worker)->run;
  run.guard([&] {
    const auto &[message, shape, stack, failure] = run.manifest.assertions[assertion];
    run.fail(program, std::make_exception_ptr(
                          KernelError(failure + atElement(element, shape) + ", in program " +
                                          programName(program, run.launch.grid) +
                                          (message.empty() ? "" : ": " + message),
                                      stack)));
  });
}

int32_t Runner::onLock(Worker *worker, uint64_t page) {
  PageLock &pageLock = static_cast<Runner *>(worker)->pageLock;
  if (page != cpu::NoPage)
    return pageLock.hold(page);
  pageLock.release();
  return 0;
}

int32_t Runner::onWrite(Worker *worker, uint64_t first, uint64_t last) {
  const Launch &launch = static_cast<Runner *>(worker)->run.launch;
  const auto holds = [&](MemoryRange range) { return range.begin <= first && last < range.end; };
  const auto pointee = std::ranges::upper_bound(launch.pointees, first, {}, &MemoryRange::end);
  return launch.pointees.empty() || (pointee != launch.pointees.end() && holds(*pointee)) ||
         std::ranges::any_of(launch.storage, holds);
}

bool Runner::onWait(cpu::Waiting) {
  flush();
  run.poll(Clock::now());
  return run.limit() <= firstRunning;
}

int32_t Runner::onWaitTrip(Worker *worker, cpu::Waiting kind) {
  Runner &self = *static_cast<Runner *>(worker);
  bool stops = true;
  self.run.guard([&] { stops = self.onWait(kind); });
  return stops;
}

} // namespace despina::runtime
