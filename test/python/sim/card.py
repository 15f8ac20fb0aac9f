"""Run a launch of raw PTX on a real card, through the driver."""

import ctypes

import torch
from cuda.bindings import driver

from ptx_launch import TensorMap


def checked(outcome):
    status, *values = outcome
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status.name)
    return values[0] if values else None


def encode_map(tensor_map, address):
    types = driver.CUtensorMapDataType
    element = getattr(types, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * tensor_map.tensor.element_size()}")
    encoded = checked(
        driver.cuTensorMapEncodeTiled(
            element,
            len(tensor_map.box),
            address,
            [driver.cuuint64_t(extent) for extent in tensor_map.extents],
            [driver.cuuint64_t(stride) for stride in tensor_map.byte_strides or [16]],
            [driver.cuuint32_t(side) for side in tensor_map.box],
            [driver.cuuint32_t(1) for _ in tensor_map.box],
            driver.CUtensorMapInterleave(0),
            driver.CUtensorMapSwizzle([0, 32, 64, 128].index(tensor_map.swizzle_bytes)),
            driver.CUtensorMapL2promotion(0),
            driver.CUtensorMapFloatOOBfill(0),
        )
    )
    return ctypes.string_at(encoded.getPtr(), 128)


def run_on_card(launch):
    """Return the bytes of each storage after the run. The launch's own tensors stay as they are."""
    copies = {data.data_ptr(): data.cuda() for data in launch.contents()}

    def moved(tensor):
        start = tensor.untyped_storage().data_ptr()
        return copies[start].data_ptr() + tensor.data_ptr() - start

    def encode(argument):
        if isinstance(argument, TensorMap):
            return encode_map(argument, moved(argument.tensor))
        return moved(argument).to_bytes(8, "little") if torch.is_tensor(argument) else argument

    buffers = [ctypes.create_string_buffer(encode(argument)) for argument in launch.arguments]
    pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    module = checked(driver.cuModuleLoadData(launch.ptx.encode() + b"\0"))
    function = checked(driver.cuModuleGetFunction(module, launch.entry.encode()))
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(driver.cuFuncSetAttribute(function, limit, launch.shared_bytes))
    shape = *launch.grid, launch.threads, 1, 1, launch.shared_bytes
    checked(driver.cuLaunchKernel(function, *shape, 0, ctypes.addressof(pointers), 0))
    checked(driver.cuCtxSynchronize())
    checked(driver.cuModuleUnload(module))
    return [copy.cpu() for copy in copies.values()]
