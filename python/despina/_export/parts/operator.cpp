// Takes an operator's arguments off PyTorch's stack. No CUDA header or library is needed.

#include <ATen/core/Tensor.h>
#include <c10/core/impl/COW.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/library.h>

namespace {

despina_dtype dtype_of(const at::Tensor &tensor, const std::string &name) {
  static constexpr std::pair<c10::ScalarType, despina_dtype> types[] = {
      {c10::kHalf, DESPINA_FLOAT16},
      {c10::kBFloat16, DESPINA_BFLOAT16},
      {c10::kFloat, DESPINA_FLOAT32},
      {c10::kDouble, DESPINA_FLOAT64},
      {c10::kBool, DESPINA_BOOL},
      {c10::kChar, DESPINA_INT8},
      {c10::kShort, DESPINA_INT16},
      {c10::kInt, DESPINA_INT32},
      {c10::kLong, DESPINA_INT64},
      {c10::kByte, DESPINA_UINT8},
      {c10::kUInt16, DESPINA_UINT16},
      {c10::kUInt32, DESPINA_UINT32},
      {c10::kUInt64, DESPINA_UINT64},
      {c10::kFloat8_e4m3fn, DESPINA_FLOAT8_E4M3FN},
      {c10::kFloat8_e5m2, DESPINA_FLOAT8_E5M2},
      {c10::kFloat8_e4m3fnuz, DESPINA_FLOAT8_E4M3FNUZ},
      {c10::kFloat8_e5m2fnuz, DESPINA_FLOAT8_E5M2FNUZ}};
  for (const auto &[theirs, ours] : types)
    if (tensor.scalar_type() == theirs)
      return ours;
  TORCH_CHECK_VALUE(false, "'", name, "' is a tensor of ", tensor.scalar_type(),
                    ", which no kernel takes");
}

/// From the first element to the end of the last. PyTorch has no negative strides.
size_t bytes_spanned(const at::Tensor &tensor) {
  if (tensor.numel() == 0)
    return 0;
  int64_t last = 0;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    last += (tensor.size(axis) - 1) * tensor.stride(axis);
  return (last + 1) * tensor.element_size();
}

class Call {
public:
  Call(const c10::OperatorHandle &op, const torch::jit::Stack &stack, c10::DeviceType usual)
      : parameters(op.schema().arguments()), values(torch::jit::last(stack, parameters.size())),
        place(find_device(usual)) {}

  int device() const { return place.is_cpu() ? int{DESPINA_CPU} : place.index(); }

  void *stream() const {
    if (place.is_cpu())
      return nullptr;
    return c10::impl::VirtualGuardImpl(place.type()).getStream(place).native_handle();
  }

  int64_t integer(size_t index) const { return values[index].toInt(); }
  bool boolean(size_t index) const { return values[index].toBool(); }
  double real(size_t index) const { return values[index].toDouble(); }

  despina_tensor tensor(size_t index) const {
    if (!has_tensor(index))
      return {nullptr, 0, DESPINA_NONE};
    const at::Tensor &given = values[index].toTensor();
    const std::string &name = parameters[index].name();
    TORCH_CHECK_VALUE(given.device() == place || given.numel() == 0 || given.is_pinned(), "'", name,
                      "' is on ", given.device(), ", but another tensor is on ", place);
    // Asking for a mutable pointer copies a storage that is shared until written.
    void *data =
        is_written(index) ? given.mutable_data_ptr() : const_cast<void *>(given.const_data_ptr());
    TORCH_CHECK_VALUE(given.numel() == 0 || given.storage().nbytes() > 0, "'", name,
                      "' has no memory: its storage has been freed");
    return {data, bytes_spanned(given), dtype_of(given, name)};
  }

  /// A kernel may reach past a view. Call it after `tensor`, which may give one another storage.
  c10::SmallVector<despina_tensor, 16> storages() const {
    c10::SmallVector<despina_tensor, 16> found;
    for (size_t index = 0; index < values.size(); ++index)
      if (has_tensor(index)) {
        const c10::Storage &storage = values[index].toTensor().storage();
        const bool is_own = c10::impl::cow::has_simple_data_ptr(*storage.unsafeGetStorageImpl());
        found.push_back({const_cast<void *>(storage.data()), storage.nbytes(),
                         is_own ? DESPINA_UINT8 : DESPINA_NONE});
      }
    return found;
  }

  /// Tensors that are all pinned run on the CPU, but after the copies that are queued for them.
  void await_pinned_tensors() const {
    bool is_any_pinned = false;
    for (size_t index = 0; index < values.size(); ++index) {
      if (!has_tensor(index) || values[index].toTensor().numel() == 0)
        continue;
      if (!place.is_cpu() || !values[index].toTensor().is_pinned())
        return;
      is_any_pinned = true;
    }
    if (is_any_pinned) {
      const c10::impl::VirtualGuardImpl cards(c10::kCUDA);
      cards.synchronizeStream(cards.getStream(cards.getDevice()));
    }
  }

  despina_descriptor descriptor(size_t index) const {
    despina_descriptor described{tensor(index), 0, {}, {}};
    if (!has_tensor(index))
      return described;
    const at::Tensor &given = values[index].toTensor();
    described.rank = int32_t(given.dim());
    for (size_t axis = 0; axis < std::min<size_t>(given.dim(), std::size(described.shape));
         ++axis) {
      described.shape[axis] = given.size(axis);
      described.strides[axis] = given.stride(axis);
    }
    return described;
  }

  /// Raises the launcher's error. A tensor's version is how autograd learns that it was written.
  void finish(despina_status status, const char *(*error)()) const {
    TORCH_CHECK_VALUE(status != DESPINA_REFUSED, error());
    for (size_t index = 0; index < values.size(); ++index)
      if (has_tensor(index) && is_written(index) && !values[index].toTensor().is_inference())
        values[index].toTensor().unsafeGetTensorImpl()->bump_version();
    TORCH_CHECK(status == DESPINA_OK, error());
  }

private:
  bool has_tensor(size_t index) const {
    return values[index].isTensor() && values[index].toTensor().defined();
  }

  bool is_written(size_t index) const { return parameters[index].alias_info() != nullptr; }

  c10::Device find_device(c10::DeviceType usual) const {
    std::optional<c10::Device> found;
    for (size_t index = 0; index < values.size(); ++index)
      if (has_tensor(index) && (!found || found->is_cpu()))
        found = values[index].toTensor().device();
    if (!found)
      return c10::impl::VirtualGuardImpl(usual).getDevice();
    TORCH_CHECK_VALUE(found->is_cpu() || found->is_cuda(),
                      "a kernel's tensors must be on cpu or cuda, got ", *found);
    return *found;
  }

  const std::vector<c10::Argument> &parameters;
  c10::ArrayRef<c10::IValue> values;
  c10::Device place;
};

/// Also the whole of the operator for meta and fake tensors, since it returns nothing.
void drop_arguments(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
  torch::jit::drop(*stack, op.schema().arguments().size());
}

} // namespace
