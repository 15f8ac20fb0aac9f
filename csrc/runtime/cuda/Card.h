// Card: one CUDA device.
#pragma once

#include "runtime/Target.h"
#include "runtime/cuda/Driver.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

namespace despina::runtime::cuda {

/// What compiling and loading need to know.
struct Properties {
  std::string name;
  /// Compute capability times ten.
  unsigned capability = 0;
  /// The most shared memory that one program can have.
  unsigned sharedBytes = 0;
  /// The CUDA version of its driver, such as 12030.
  int driverVersion = 0;
};

class Card {
public:
  /// Opens the driver that `settings` names. Cards are never destroyed. Throws DriverError.
  static Card &get(DeviceIndex device, const Settings &settings);

  const Driver &driver() const { return api; }
  const Properties &properties() const { return facts; }
  /// Asks the driver. Some attributes take a millisecond.
  unsigned attribute(Enum which) const;

  /// While it lives, the thread's context is one of the card's. Afterwards the thread has the one
  /// that it had, or none again.
  class Scope {
  public:
    /// The primary context, which PyTorch also uses.
    explicit Scope(Card &card) : Scope(card, std::nullopt) {}
    /// The same, unless the current context, such as a green one, is the card's and owns `stream`.
    Scope(Card &card, std::optional<Stream> stream);
    Scope(const Scope &) = delete;
    ~Scope();

    /// Nothing in the primary context. Otherwise a number that no other context will ever have.
    std::optional<uint64_t> otherContext;

  private:
    const Driver &api;
    std::optional<Context> displaced;
  };

  bool isCapturing(Stream stream) const;
  /// If the next node of a capture would depend on one kernel alone, lets it start as soon as all
  /// of that kernel's blocks have. It must be a kernel that waits. Returns whether it did so.
  bool startBesideLastKernel(Stream stream) const;
  /// Waits for the stream, unless it is being captured.
  void finish(Stream stream);
  /// Whether a kernel here can use memory of another card, or of the host, at this address.
  bool canReach(uint64_t address);

  /// Takes a module that nothing will launch again. It may still be running, and unloading waits
  /// for the card, so that is left to `unloadRetired`.
  void retire(Module module);
  /// Unloads the retired modules, if there are many and `stream` is not being captured. Needs the
  /// primary context.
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
