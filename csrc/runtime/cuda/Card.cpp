#include "runtime/cuda/Card.h"

#include "runtime/Settings.h"

#include <array>
#include <map>
#include <utility>

namespace despina::runtime::cuda {

namespace {

/// While it lives, a call that waits does not break a graph that another thread is capturing.
class BesideCaptures {
public:
  explicit BesideCaptures(const Driver &api) : api(api) { api.exchangeCaptureMode(&mode); }
  BesideCaptures(const BesideCaptures &) = delete;
  ~BesideCaptures() { api.exchangeCaptureMode(&mode); }

private:
  const Driver &api;
  Enum mode = relaxedCapture;
};

} // namespace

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
  api.getVersion(&facts.driverVersion);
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

Card::Scope::Scope(Card &card, std::optional<Stream> stream) : api(card.api) {
  const Context primary = card.primaryContext();
  Context current = nullptr;
  api.check(api.getCurrentContext(&current), "use", card.facts.name);
  if (current == primary) [[likely]]
    return;
  int device = 0;
  Context owner = nullptr;
  if (current && stream && api.getContextDevice(&device) == success && device == card.handle &&
      api.getStreamContext(*stream, &owner) == success && owner == current) {
    unsigned long long number = 0;
    api.check(api.getContextId(current, &number), "use", card.facts.name);
    otherContext = number;
  } else {
    api.check(api.setCurrentContext(primary), "use", card.facts.name);
    displaced = current;
  }
}

Card::Scope::~Scope() {
  if (displaced)
    api.setCurrentContext(*displaced);
}

bool Card::isCapturing(Stream stream) const {
  // The default stream cannot be captured.
  Enum status = notCapturing;
  return stream && (api.isCapturing(stream, &status) != success || status != notCapturing);
}

// This is up to the later kernel, where `griddepcontrol.launch_dependents` in the earlier one would
// release any successor, even one that reads before it waits.
bool Card::startBesideLastKernel(Stream stream) const {
  Enum status = notCapturing, type = 0;
  const GraphNode *nodes = nullptr;
  const GraphEdge *edges = nullptr;
  size_t count = 0;
  if (!api.getCaptureInfo ||
      api.getCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count) != success ||
      count != 1 || (edges && edges[0] != GraphEdge()) ||
      api.getNodeType(nodes[0], &type) != success || type != kernelNode)
    return false;
  GraphNode last = nodes[0];
  const GraphEdge edge{.fromPort = launchOrderPort, .type = programmaticEdge};
  return api.updateCaptureDependencies(stream, &last, &edge, 1, setDependencies) == success;
}

void Card::finish(Stream stream) {
  const Scope scope(*this, stream);
  if (isCapturing(stream))
    return;
  const BesideCaptures relaxed(api);
  api.check(api.synchronize(stream), "wait for", facts.name);
}

bool Card::canReach(uint64_t address) {
  const Scope scope(*this);
  unsigned long long mapped = 0;
  return api.getPointerAttribute(&mapped, pointerOnDevice, address) == success && mapped == address;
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
  // The driver waits for their kernels itself. Waiting for the context would break any capture.
  const BesideCaptures relaxed(api);
  for (const Module module : modules)
    api.unloadModule(module);
}

} // namespace despina::runtime::cuda
