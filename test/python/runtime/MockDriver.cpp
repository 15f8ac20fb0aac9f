// A stand-in for libcuda, with two cards. It runs nothing. It enforces the rules that the
// driver's documentation gives, and tells the test of each launch.
//
// It is built against NVIDIA's cuda.h, and compiles only if Despina's own declarations agree.

#include "runtime/cuda/Driver.h"

#include <cuda.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <string_view>
#include <type_traits>
#include <unistd.h>

namespace {

template <typename Ours, typename Theirs>
constexpr bool passedAlike() {
  using Pointee = std::remove_pointer_t<Theirs>;
  if constexpr (std::is_enum_v<Theirs>)
    return std::is_same_v<Ours, unsigned> && sizeof(Theirs) == sizeof(unsigned);
  else if constexpr (std::is_enum_v<Pointee>)
    return std::is_same_v<Ours, unsigned *> && sizeof(Pointee) == sizeof(unsigned);
  else if constexpr (std::is_same_v<Pointee, const CUlaunchConfig>)
    return sizeof(std::remove_pointer_t<Ours>) == sizeof(Pointee);
  else
    return std::is_same_v<Ours, Theirs> ||
           (std::is_same_v<Ours, void *> && std::is_same_v<Pointee, CUtensorMap>);
}

template <typename... Ours, typename... Theirs>
constexpr bool calledAlike(unsigned (*)(Ours...), CUresult (*)(Theirs...)) {
  return (passedAlike<Ours, Theirs>() && ...);
}

#define EXPANDED(symbol) #symbol
#define CHECK_CONSTANT(name, original, value) static_assert((original) == (value));
#define CHECK_FUNCTION(name, symbol, parameters)                                                   \
  static_assert(calledAlike(decltype(despina::runtime::cuda::Driver::name){}, symbol));            \
  static_assert(std::string_view(#symbol) == EXPANDED(symbol), "cuda.h renames it");
DESPINA_CUDA_CONSTANTS(CHECK_CONSTANT)
DESPINA_CUDA_FUNCTIONS(CHECK_FUNCTION)
static_assert(sizeof(despina::runtime::cuda::LaunchAttribute) == sizeof(CUlaunchAttribute));

} // namespace

struct CUctx_st {
  int device;
};
struct CUfunc_st {
  CUcontext context = nullptr;
  int dynamicSharedBytes = 48 << 10;
  /// Empty if it came as a cubin.
  std::string ptx;
};
struct CUmod_st {
  CUfunc_st function;
};

/// What the test may set and read. mock_driver.py mirrors it.
struct Controls {
  void (*onLaunch)(int device, const unsigned *shape, CUstream stream, void **parameters,
                   int cooperative);
  CUstream capturingStream;
  /// A stream of the first card's primary context. Any other is the current context's.
  CUstream primaryStream;
  /// The host's pinned memory.
  CUdeviceptr pinnedBegin, pinnedEnd;
  /// Memory that `cuMemMap` has mapped.
  CUdeviceptr mappedBegin, mappedEnd;
  /// An address of another card that a kernel can use.
  CUdeviceptr peerAddress;
  /// Where the latest launch was made.
  CUcontext launchContext;
  int capability;
  int sharedBytes;
  int maxThreads;
  int launchResult;
  int refusesCubins;
  int version;
  /// The nodes that the next one of a capture depends on, and their type.
  int lastNodes, lastNodeType;
  std::atomic<int> initializations;
  std::atomic<int> cubinLoads;
  std::atomic<int> ptxLoads;
  std::atomic<int> unloads;
  std::atomic<int> encodings;
  std::atomic<int> streamWaits;
  std::atomic<int> brokenCaptures;
  std::atomic<int> earlyStarts;
  std::atomic<int> launchOrderEdges;
};

extern "C" {
Controls controls;
}

namespace {

std::array<CUctx_st, 2> contexts{{{0}, {1}}};
thread_local CUcontext current = nullptr;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

/// For a call that may wait for the card.
void noteWait() {
  controls.brokenCaptures +=
      controls.capturingStream && captureMode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

/// A self-test runs in a process of its own, so the environment steers the mock there: the cards
/// are MOCK_CHIP. A kernel's result is in its first parameter. It is wrong if the PTX holds the
/// text of MOCK_WRONG, and never comes if it holds that of MOCK_HANGS.
std::map<CUdeviceptr, std::string> allocations;
bool isHung = false;

bool holdsSetting(CUfunction function, const char *name) {
  const char *text = std::getenv(name);
  return text && function->ptx.find(text) != std::string::npos;
}

void giveResult(CUfunction function, void **parameters) {
  isHung |= holdsSetting(function, "MOCK_HANGS");
  std::string &result = allocations.at(*static_cast<CUdeviceptr *>(parameters[0]));
  result.assign(result.size(), 1);
  result.back() += holdsSetting(function, "MOCK_WRONG");
}

CUresult launch(CUfunction function, const std::array<unsigned, 7> &shape, CUstream stream,
                void **parameters, bool cooperative) {
  const auto [x, y, z, threads, threadsY, threadsZ, sharedBytes] = shape;
  if (!current || function->context != current)
    return CUDA_ERROR_INVALID_CONTEXT;
  controls.launchContext = current;
  if (!x || !y || !z || !threads || threadsY * threadsZ != 1 ||
      sharedBytes > unsigned(function->dynamicSharedBytes))
    return CUDA_ERROR_INVALID_VALUE;
  if (!allocations.empty())
    giveResult(function, parameters);
  if (controls.onLaunch && !controls.launchResult)
    controls.onLaunch(current->device, shape.data(), stream, parameters, cooperative);
  return CUresult(controls.launchResult);
}

} // namespace

CUresult cuInit(unsigned) {
  ++controls.initializations;
  if (const char *chip = std::getenv("MOCK_CHIP"); chip && !controls.capability) {
    controls.capability = std::atoi(chip);
    controls.sharedBytes = 227 << 10;
    controls.maxThreads = 1024;
  }
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  const char *given = std::getenv("MOCK_VERSION");
  *version = given ? std::atoi(given) : controls.version;
  return *version ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int *count) {
  *count = contexts.size();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  *address = (allocations.size() + 1) << 32;
  allocations[*address].resize(bytes);
  return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  std::memcpy(allocations.at(to).data(), from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  while (isHung)
    pause();
  std::memcpy(to, allocations.at(from).data(), bytes);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : nullptr;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = "an illegal memory access was encountered";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return size_t(ordinal) < contexts.size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
  std::strncpy(name, "Mock card", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? controls.capability / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? controls.capability % 10
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
               ? controls.sharedBytes
               : 1000 + attribute;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

/// Stands for any way of making a context that is not a primary one.
extern "C" CUcontext makeContext(int device) { return new CUctx_st{device}; }

CUresult cuCtxGetDevice(CUdevice *device) {
  if (!current)
    return CUDA_ERROR_INVALID_CONTEXT;
  *device = current->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *number) {
  *number = uintptr_t(context ? context : current);
  return *number ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  *context = stream && stream == controls.primaryStream ? contexts.data() : current;
  return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamSynchronize(CUstream) {
  noteWait();
  ++controls.streamWaits;
  return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, captureMode);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
  if (!current)
    return CUDA_ERROR_INVALID_CONTEXT;
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || address != controls.peerAddress)
    return CUDA_ERROR_INVALID_VALUE;
  *static_cast<CUdeviceptr *>(answer) = address;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers,
                                CUdeviceptr address) {
  if (count == 1 && *attributes == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) {
    *static_cast<bool *>(*answers) =
        address < controls.mappedBegin || address >= controls.mappedEnd;
    return CUDA_SUCCESS;
  }
  if (count != 1 || *attributes != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    return CUDA_ERROR_INVALID_VALUE;
  const bool isPinned = controls.pinnedBegin <= address && address < controls.pinnedEnd;
  *static_cast<unsigned *>(*answers) = isPinned ? CU_MEMORYTYPE_HOST : 0;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *,
                            void **) {
  if (!current)
    return CUDA_ERROR_INVALID_CONTEXT;
  const bool isCubin = std::memcmp(image, "\177ELF", 4) == 0;
  if (isCubin ? controls.refusesCubins : !std::strstr(static_cast<const char *>(image), ".entry"))
    return CUDA_ERROR_INVALID_IMAGE;
  ++(isCubin ? controls.cubinLoads : controls.ptxLoads);
  *module = new CUmod_st{{current}};
  if (!isCubin)
    (*module)->function.ptx = static_cast<const char *>(image);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  noteWait();
  ++controls.unloads;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *) {
  *function = &module->function;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? controls.maxThreads
           : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 40
           : attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES    ? 24
                                                                : 0;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > controls.sharedBytes)
    return CUDA_ERROR_INVALID_VALUE;
  function->dynamicSharedBytes = value;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                const CUgraphNode **nodes, const CUgraphEdgeData **edges,
                                size_t *count) {
  static const std::array<CUgraphNode, 2> last{};
  static const std::array<CUgraphEdgeData, 2> ordinary{};
  *nodes = last.data();
  *edges = ordinary.data();
  *count = controls.lastNodes;
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType *type) {
  *type = CUgraphNodeType(controls.lastNodeType);
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode *, const CUgraphEdgeData *edges,
                                           size_t count, unsigned flags) {
  controls.launchOrderEdges += count == 1 && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES &&
                               edges->from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER &&
                               edges->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  *status = stream == controls.capturingStream ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                               : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned threadsY, unsigned threadsZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **) {
  return launch(function, {x, y, z, threads, threadsY, threadsZ, sharedBytes}, stream, parameters,
                false);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **) {
  for (const CUlaunchAttribute &each : std::span(config->attrs, config->numAttrs)) {
    if (each.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      return CUDA_ERROR_INVALID_VALUE;
    controls.earlyStarts += each.value.programmaticStreamSerializationAllowed;
  }
  return launch(function,
                {config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                 config->blockDimY, config->blockDimZ, config->sharedMemBytes},
                config->hStream, parameters, false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned x, unsigned y, unsigned z,
                                   unsigned threads, unsigned threadsY, unsigned threadsZ,
                                   unsigned sharedBytes, CUstream stream, void **parameters) {
  return launch(function, {x, y, z, threads, threadsY, threadsZ, sharedBytes}, stream, parameters,
                true);
}

/// The map holds the address, then the extents, and further on the other arguments.
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const unsigned elementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  const unsigned rowBytes = box[0] * elementBytes[type];
  bool legal = current && uintptr_t(map) % 64 == 0 && uintptr_t(address) % 16 == 0 && rank >= 1 &&
               rank <= 5 && rowBytes % 16 == 0 && (!swizzle || rowBytes <= 16u << swizzle);
  for (unsigned axis = 0; legal && axis < rank; ++axis)
    legal = extents[axis] >= 1 && extents[axis] <= 1ull << 32 && box[axis] >= 1 &&
            box[axis] <= 256 && steps[axis] == 1 &&
            (axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ull << 40));
  if (!legal)
    return CUDA_ERROR_INVALID_VALUE;
  ++controls.encodings;
  *map = {{uintptr_t(address)}};
  std::memcpy(&map->opaque[1], extents, rank * sizeof *extents);
  std::memcpy(&map->opaque[6], strides, (rank - 1) * sizeof *strides);
  std::memcpy(&map->opaque[10], box, rank * sizeof *box);
  const std::array<unsigned, 5> modes{type, interleave, swizzle, promotion, fill};
  std::memcpy(&map->opaque[13], modes.data(), sizeof modes);
  return CUDA_SUCCESS;
}
