// RUN: not despina-opt %s --verify-explicit 2>&1 | FileCheck %s

// Every op here is valid on its own, but the kernel would misuse tensor memory.

// CHECK: gpu.tensor_reserve needs a chip with tensor memory
func.func @hopper() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 4>} {
  %all = gpu.tensor_reserve 32 {gpu.area = #gpu.area<16 at 0>}
  gpu.tensor_release %all
  return
}

// -----

// CHECK: gpu.tensor_reserve needs one gpu.tensor_release
func.func @never_freed() attributes {gpu.kernel = #gpu.kernel<arch = 100, warps = 4>} {
  %all = gpu.tensor_reserve 32 {gpu.area = #gpu.area<16 at 0>}
  return
}

// -----

// CHECK: gpu.tensor_alloc has no reservation
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @unreserved() attributes {gpu.kernel = #gpu.kernel<arch = 100, warps = 4>} {
  %t = gpu.tensor_alloc : !T
  return
}

// -----

// CHECK: gpu.tensor_load has layouts that disagree
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
#rows = #gpu.layout<registers [] lanes [2, 4, 8, 16, 1] warps [64, 32]>
func.func @other_warps_lanes() attributes {gpu.kernel = #gpu.kernel<arch = 100, warps = 4>} {
  %all = gpu.tensor_reserve 32 {gpu.area = #gpu.area<16 at 0>}
  %t = gpu.tensor_alloc in %all : !T
  %x = gpu.tensor_load %t : (!T) -> tensor<64x2xf32, #rows>
  gpu.tensor_release %all
  return
}
