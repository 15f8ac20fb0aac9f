#include "runtime/cuda/Card.h"

#include "runtime/Settings.h"

#include <array>
#include <map>
#include <utility>

namespace despina::runtime::cuda {

Card &Card::get(DeviceIndex device, const Settings &settings) {
  static std::mutex mutex;
  static auto &cards = *new std::map<std::pair<std::string, DeviceIndex>, Card *>;
  std::scoped_lock lock(mutex);
  Card *&card = cards[{settings.driverLibrary, device}];
  if (!card)
    card = new Card(Driver::open(settings.driverLibrary), device);
  return *card;
}

Card::Card(const Driver &api, DeviceIndex device) : api(api) {
  const std::string label = "cuda:" + std::to_string(device);
  api.check(api.deviceGet(&handle, device), "find device", label);
  std::array<char, 256> name{};
  api.check(api.deviceGetName(name.data(), name.size() - 1, handle), "query device", label);
  facts.name = name.data();
  facts.capability = attribute(deviceMajor) * 10 + attribute(deviceMinor);
  facts.sharedBytes = attribute(deviceSharedBytes);
}

unsigned Card::attribute(Enum which) const {
  int value = 0;
  api.check(api.deviceGetAttribute(&value, which, handle), "query device", facts.name);
  return value;
}

/// Retained on first use, because a context takes memory on the card.
Context Card::primaryContext() {
  Context context = primary.load(std::memory_order_acquire);
  if (!context) [[unlikely]] {
    api.check(api.retainPrimaryContext(&context, handle), "open a context on", facts.name);
    primary.store(context, std::memory_order_release);
  }
  return context;
}

Card::Scope::Scope(Card &card) : api(card.api) {
  const Context wanted = card.primaryContext();
  Context current = nullptr;
  api.check(api.getCurrentContext(&current), "use", card.facts.name);
  if (current != wanted) [[unlikely]] {
    api.check(api.setCurrentContext(wanted), "use", card.facts.name);
    displaced = current;
  }
}

Card::Scope::~Scope() {
  if (displaced)
    api.setCurrentContext(displaced);
}

bool Card::isCapturing(Stream stream) const {
  // The default stream cannot be captured.
  Enum status = notCapturing;
  return stream && (api.isCapturing(stream, &status) != success || status != notCapturing);
}

void Card::retire(Module module) {
  std::scoped_lock lock(mutex);
  retired.push_back(module);
}

void Card::unloadRetired(Stream stream) {
  constexpr size_t batch = 64;
  std::unique_lock lock(mutex);
  if (retired.size() < batch || isCapturing(stream))
    return;
  const std::vector<Module> modules = std::exchange(retired, {});
  lock.unlock();
  if (api.synchronize() == success)
    for (const Module module : modules)
      api.unloadModule(module);
}

} // namespace despina::runtime::cuda
