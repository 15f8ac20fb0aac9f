// Card: one CUDA device.
#pragma once

#include "runtime/Target.h"
#include "runtime/cuda/Driver.h"

#include <atomic>
#include <mutex>
#include <vector>

namespace despina::runtime::cuda {

/// What compiling and loading need to know.
struct Properties {
  std::string name;
  /// Compute capability times ten.
  unsigned capability = 0;
  /// The most shared memory that one program can have.
  unsigned sharedBytes = 0;
};

class Card {
public:
  /// Opens the driver that `settings` names. Cards are never destroyed. Throws DriverError.
  static Card &get(DeviceIndex device, const Settings &settings);

  const Driver &driver() const { return api; }
  const Properties &properties() const { return facts; }
  /// Asks the driver. Some attributes take a millisecond.
  unsigned attribute(Enum which) const;

  /// While it lives, the card's primary context, which PyTorch also uses, is this thread's. A
  /// thread that had no context keeps it; one that had another gets that back.
  class Scope {
  public:
    explicit Scope(Card &card);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &api;
    Context displaced = nullptr;
  };

  bool isCapturing(Stream stream) const;

  /// Takes a module that nothing will launch again. It may still be running, and unloading waits
  /// for the card, so that is left to `unloadRetired`.
  void retire(Module module);
  /// Unloads the retired modules, if there are many and `stream` is not being captured. Needs a
  /// Scope.
  void unloadRetired(Stream stream);

private:
  Card(const Driver &api, DeviceIndex device);
  Context primaryContext();

  Driver api;
  int handle = 0;
  Properties facts;
  std::atomic<Context> primary = nullptr;
  std::mutex mutex;
  std::vector<Module> retired;
};

} // namespace despina::runtime::cuda
