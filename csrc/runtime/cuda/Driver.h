// Driver: the part of the CUDA driver API that Despina uses, opened at run time.
//
// A test compiles these declarations against NVIDIA's cuda.h.
#pragma once

#include <array>
#include <cstdint>
#include <string>

struct CUctx_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphNode_st;
struct CUmod_st;
struct CUstream_st;

namespace despina::runtime::cuda {

using Context = CUctx_st *;
using Module = CUmod_st *;
using FunctionHandle = CUfunc_st *;
using GraphNode = CUgraphNode_st *;
using Stream = CUstream_st *;
/// Any of the API's enumerations.
using Enum = unsigned;
using Result = Enum;

/// CUlaunchAttribute, for those whose value is an `int`.
struct LaunchAttribute {
  Enum id;
  alignas(8) std::array<int, 16> value;
};

/// CUgraphEdgeData.
struct GraphEdge {
  uint8_t fromPort = 0;
  uint8_t toPort = 0;
  uint8_t type = 0;
  std::array<uint8_t, 5> reserved{};

  bool operator==(const GraphEdge &) const = default;
};

/// CUlaunchConfig. Launching through it is a tenth of a microsecond quicker than cuLaunchKernel.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  Stream stream;
  const LaunchAttribute *attributes = nullptr;
  unsigned attributeCount = 0;
};

/// Each entry is (our name, the name in cuda.h, the value).
#define DESPINA_CUDA_CONSTANTS(X)                                                                  \
  X(success, CUDA_SUCCESS, 0)                                                                      \
  X(notInitialized, CUDA_ERROR_NOT_INITIALIZED, 3)                                                 \
  X(invalidPtx, CUDA_ERROR_INVALID_PTX, 218)                                                       \
  X(deviceWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10)                                             \
  X(deviceRegisters, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 12)                              \
  X(deviceClock, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                                               \
  X(deviceProcessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                \
  X(deviceMemoryClock, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                                  \
  X(deviceBusWidth, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                               \
  X(deviceL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                                          \
  X(deviceMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                 \
  X(deviceMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                 \
  X(deviceSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                  \
  X(functionMaxThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                \
  X(functionStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                             \
  X(functionLocalBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                     \
  X(functionRegisters, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                              \
  X(functionMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)             \
  X(jitErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                                       \
  X(jitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                       \
  X(notCapturing, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                \
  X(relaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                             \
  X(setDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                                        \
  X(kernelNode, CU_GRAPH_NODE_TYPE_KERNEL, 0)                                                      \
  X(programmaticEdge, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)                                    \
  X(launchOrderPort, CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, 2)                                    \
  X(mayStartEarly, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                       \
  X(pointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                        \
  X(pointerOnDevice, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                       \
  X(pointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                          \
  X(pointerIsAllocated, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                       \
  X(hostMemory, CU_MEMORYTYPE_HOST, 1)                                                             \
  X(noInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                \
  X(noSwizzle, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                                      \
  X(swizzle32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                       \
  X(swizzle64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                       \
  X(swizzle128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                     \
  X(functionAllowsLargeClusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)

/// Each entry is (our name, the exported symbol, the parameters).
#define DESPINA_CUDA_FUNCTIONS(X)                                                                  \
  X(init, cuInit, (unsigned))                                                                      \
  X(getVersion, cuDriverGetVersion, (int *))                                                       \
  X(getErrorName, cuGetErrorName, (Result, const char **))                                         \
  X(getErrorString, cuGetErrorString, (Result, const char **))                                     \
  X(deviceGet, cuDeviceGet, (int *, int))                                                          \
  X(deviceGetName, cuDeviceGetName, (char *, int, int))                                            \
  X(deviceGetAttribute, cuDeviceGetAttribute, (int *, Enum, int))                                  \
  X(retainPrimaryContext, cuDevicePrimaryCtxRetain, (Context *, int))                              \
  X(getCurrentContext, cuCtxGetCurrent, (Context *))                                               \
  X(setCurrentContext, cuCtxSetCurrent, (Context))                                                 \
  X(getContextDevice, cuCtxGetDevice, (int *))                                                     \
  X(getContextId, cuCtxGetId, (Context, unsigned long long *))                                     \
  X(getStreamContext, cuStreamGetCtx, (Stream, Context *))                                         \
  X(getPointerAttribute, cuPointerGetAttribute, (void *, Enum, unsigned long long))                \
  X(getPointerAttributes, cuPointerGetAttributes, (unsigned, Enum *, void **, unsigned long long)) \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, (Enum *))                              \
  X(synchronize, cuStreamSynchronize, (Stream))                                                    \
  X(loadModule, cuModuleLoadDataEx, (Module *, const void *, unsigned, Enum *, void **))           \
  X(unloadModule, cuModuleUnload, (Module))                                                        \
  X(getFunction, cuModuleGetFunction, (FunctionHandle *, Module, const char *))                    \
  X(getFunctionAttribute, cuFuncGetAttribute, (int *, Enum, FunctionHandle))                       \
  X(setFunctionAttribute, cuFuncSetAttribute, (FunctionHandle, Enum, int))                         \
  X(isCapturing, cuStreamIsCapturing, (Stream, Enum *))                                            \
  X(getNodeType, cuGraphNodeGetType, (GraphNode, Enum *))                                          \
  X(launch, cuLaunchKernelEx, (const LaunchConfig *, FunctionHandle, void **, void **))            \
  X(launchCooperative, cuLaunchCooperativeKernel,                                                  \
    (FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
     void **))                                                                                     \
  X(encodeTensorMap, cuTensorMapEncodeTiled,                                                       \
    (void *, Enum, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,         \
     const uint32_t *, Enum, Enum, Enum, Enum))

/// The same for those that came with CUDA 12.3, when graphs learnt to overlap kernels. They are
/// null in an older driver.
#define DESPINA_CUDA_EDGE_FUNCTIONS(X)                                                             \
  X(getCaptureInfo, cuStreamGetCaptureInfo_v3,                                                     \
    (Stream, Enum *, uint64_t *, CUgraph_st **, const GraphNode **, const GraphEdge **, size_t *)) \
  X(updateCaptureDependencies, cuStreamUpdateCaptureDependencies_v2,                               \
    (Stream, GraphNode *, const GraphEdge *, size_t, unsigned))

#define DESPINA_DECLARE(name, original, value) inline constexpr Enum name = value;
DESPINA_CUDA_CONSTANTS(DESPINA_DECLARE)
#undef DESPINA_DECLARE

struct Driver {
#define DESPINA_DECLARE(name, symbol, parameters) Result(*name) parameters;
  DESPINA_CUDA_FUNCTIONS(DESPINA_DECLARE)
  DESPINA_CUDA_EDGE_FUNCTIONS(DESPINA_DECLARE)
#undef DESPINA_DECLARE

  /// Opens and initialises the driver in `library`. Throws DriverError, saying what to install.
  static Driver open(const std::string &library);

  /// Whether the address is in pinned memory of the host. It needs no context.
  bool isPinned(uint64_t address) const;
  /// Whether it came from `cuMemAlloc` or `cuMemAllocManaged`. Unlike what `cuMemMap` maps, such
  /// memory has one address in a process.
  bool isPlain(uint64_t address) const;

  /// The error's name and meaning.
  std::string explain(Result result) const;

  /// Throws DriverError, saying that it cannot do `action` with `subject`, unless it succeeded.
  void check(Result result, const char *action, const std::string &subject) const;
};

} // namespace despina::runtime::cuda
