#include "support/Contain.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <memory>
#include <pthread.h>
#include <sstream>

namespace despina {

namespace {

struct Caught {
  int signal;
  const char *name;
  struct sigaction previous;
};

/// SIGABRT is left alone: it is how the allocator reports a corrupt heap.
auto caught = std::to_array<Caught>({
    {SIGSEGV, "SIGSEGV"},
    {SIGBUS, "SIGBUS"},
    {SIGILL, "SIGILL"},
    {SIGFPE, "SIGFPE"},
#ifdef __aarch64__
    {SIGTRAP, "SIGTRAP"}, // a compiler's trap, which on x86 is an illegal instruction
#endif
});

const Caught &entryFor(int signal) { return *std::ranges::find(caught, signal, &Caught::signal); }

/// Leads to the thread's innermost Landing. A `thread_local` might allocate inside the handler.
pthread_key_t landingKey;

/// Where a crash on this thread ends up, for as long as it lives.
struct Landing {
  Landing() : outer(pthread_getspecific(landingKey)) { pthread_setspecific(landingKey, this); }
  Landing(const Landing &) = delete;
  ~Landing() { pthread_setspecific(landingKey, outer); }

  void *outer;
  sigjmp_buf point;
  volatile int signal = 0;
  volatile uint64_t address = 0;
};

void passOn(int signal, siginfo_t *details, void *context) {
  const struct sigaction &previous = entryFor(signal).previous;
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    // A fault happens again on return, and a signal that was sent has to be sent again.
    sigaction(signal, &previous, nullptr);
    if (details->si_code <= 0)
      raise(signal);
  } else if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(signal, details, context);
  } else {
    previous.sa_handler(signal);
  }
}

void handle(int signal, siginfo_t *details, void *context) {
  auto *landing = static_cast<Landing *>(pthread_getspecific(landingKey));
  if (!landing || details->si_code == SI_USER)
    return passOn(signal, details, context);
  landing->signal = signal;
  // A handler that was installed later, such as Python's faulthandler, passes it on by `raise`.
  landing->address = details->si_code > 0 ? reinterpret_cast<uint64_t>(details->si_addr) : 0;
  siglongjmp(landing->point, 1);
}

bool installHandlers() {
  require(pthread_key_create(&landingKey, nullptr) == 0, "a thread can have another variable");
  struct sigaction action{};
  action.sa_sigaction = handle;
  // Without SA_NODEFER, leaving the handler by a jump would need the signal mask restored.
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (Caught &entry : caught)
    sigaction(entry.signal, &action, &entry.previous);
  return true;
}

/// Gives the thread a stack for handlers, unless it has one. Its own may be what overflowed.
class SignalStack {
public:
  SignalStack() {
    constexpr size_t bytes = 128 << 10;
    if (stack_t current; sigaltstack(nullptr, &current) != 0 || !(current.ss_flags & SS_DISABLE))
      return;
    memory = std::make_unique_for_overwrite<std::byte[]>(bytes);
    const stack_t own{.ss_sp = memory.get(), .ss_size = bytes};
    sigaltstack(&own, nullptr);
  }
  SignalStack(const SignalStack &) = delete;

  ~SignalStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (stack_t current;
        memory && sigaltstack(nullptr, &current) == 0 && current.ss_sp == memory.get())
      sigaltstack(&none, nullptr);
  }

private:
  std::unique_ptr<std::byte[]> memory;
};

} // namespace

std::string Crash::describe() const {
  std::ostringstream text;
  text << entryFor(signal).name << " at 0x" << std::hex << address;
  return text.str();
}

std::optional<Crash> contain(void (*work)(void *), void *argument) {
  [[maybe_unused]] static const bool installed = installHandlers();
  static thread_local const SignalStack stack;
  Landing landing;
  if (sigsetjmp(landing.point, /*savemask=*/0) != 0)
    return Crash{landing.signal, landing.address};
  work(argument);
  return std::nullopt;
}

} // namespace despina
