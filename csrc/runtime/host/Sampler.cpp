#include "runtime/host/Sampler.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>

#include <atomic>
#include <csignal>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

using namespace llvm;

namespace despina::runtime {

namespace {

constexpr size_t MaxSamples = 1 << 18;
/// No function of the math library has frames this deep.
constexpr size_t MaxScannedWords = 128;

struct Sample {
  uintptr_t counter = 0;
  /// The innermost address that points into the kernel, and whether it is where a leaf returns.
  uintptr_t caller = 0;
  bool isInLeaf = false;
};

struct Session {
  bool holds(uintptr_t address) const { return begin <= address && address < end; }

  uintptr_t begin, end;
  const uintptr_t *stackEnd;
  std::vector<Sample> samples = std::vector<Sample>(MaxSamples);
  std::atomic<size_t> taken = 0;
};

std::atomic<Session *> session;

/// Emulators keep the two highest for themselves.
int sampleSignal() { return SIGRTMAX - 2; }

[[clang::no_sanitize("address")]] void takeSample(int, siginfo_t *, void *context) {
  Session &own = *session;
  if (own.taken == MaxSamples)
    return;
  const mcontext_t &registers = static_cast<ucontext_t *>(context)->uc_mcontext;
  Sample &sample = own.samples[own.taken++];
#ifdef __aarch64__
  sample.counter = registers.pc;
  const auto *top = std::bit_cast<const uintptr_t *>(registers.sp);
  const uintptr_t returnAddress = registers.regs[30];
#else
  sample.counter = registers.gregs[REG_RIP];
  const auto *top = std::bit_cast<const uintptr_t *>(registers.gregs[REG_RSP]);
  const uintptr_t returnAddress = *top;
#endif
  sample.isInLeaf = own.holds(returnAddress);
  if (sample.isInLeaf) {
    sample.caller = returnAddress;
    return;
  }
  for (size_t word = 0; word < MaxScannedWords && top + word < own.stackEnd; ++word)
    if (own.holds(top[word])) {
      sample.caller = top[word];
      return;
    }
}

/// The line of each stretch of the entry point, by its offset. The last entry marks the end.
std::map<uint64_t, uint32_t> readLines(const cpu::Kernel &binary) {
  const auto object =
      cantFail(object::ObjectFile::createObjectFile({binary.object, binary.manifest.entry}));
  const std::unique_ptr<DWARFContext> dwarf = DWARFContext::create(*object);
  require(dwarf->getNumCompileUnits() == 1, "a profiled kernel has a line table");
  const auto &rows = dwarf->getLineTableForUnit(dwarf->getUnitAtIndex(0))->Rows;
  std::map<uint64_t, uint32_t> lines;
  // An instruction that LLVM made from several lines has none, and joins the one before it.
  for (const DWARFDebugLine::Row &row : rows)
    if (row.Line != 0 || row.EndSequence)
      lines[row.Address.Address - rows.front().Address.Address] = row.Line;
  return lines;
}

/// Elsewhere, a word that points into the kernel may be left from an earlier call.
bool isCalledByKernel(const Sample &sample) {
  Dl_info library;
  return sample.isInLeaf || !dladdr(std::bit_cast<void *>(sample.counter), &library) ||
         StringRef(library.dli_fname).contains("/libm.");
}

void interruptDuring(std::chrono::nanoseconds period, const std::function<void()> &work) {
  struct sigaction handler = {}, previous = {};
  handler.sa_sigaction = takeSample;
  handler.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(sampleSignal(), &handler, &previous);
  const scope_exit restore([&] { sigaction(sampleSignal(), &previous, nullptr); });

  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = sampleSignal();
  event._sigev_un._tid = pid_t(syscall(SYS_gettid));
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make the profiler's timer");
  const scope_exit remove([&] { timer_delete(timer); });
  const timespec interval{period.count() / std::nano::den, period.count() % std::nano::den};
  const itimerspec schedule{interval, interval};
  timer_settime(timer, 0, &schedule, nullptr);
  work();
}

} // namespace

std::vector<uint32_t> sampleLines(const cpu::Kernel &binary, cpu::EntryPoint entry,
                                  std::chrono::nanoseconds period,
                                  const std::function<void()> &work) {
  const std::map<uint64_t, uint32_t> lines = readLines(binary);
  const auto begin = std::bit_cast<uintptr_t>(entry);
  Session own{begin, begin + lines.rbegin()->first,
              static_cast<const uintptr_t *>(__builtin_frame_address(0))};
  {
    Session *none = nullptr;
    require(session.compare_exchange_strong(none, &own), "one kernel is sampled at a time");
    const scope_exit end([] { session = nullptr; });
    interruptDuring(period, work);
  }

  std::vector<uint32_t> found;
  for (const Sample &sample : ArrayRef(own.samples).take_front(own.taken)) {
    const uintptr_t address = own.holds(sample.counter)                   ? sample.counter
                              : sample.caller && isCalledByKernel(sample) ? sample.caller
                                                                          : 0;
    // The interrupt comes after the instruction that held the thread up, as a return address does.
    found.push_back(address > begin ? std::prev(lines.lower_bound(address - begin))->second : 0);
  }
  return found;
}

} // namespace despina::runtime
