// RUN: despina-opt %s --arch=100 --allocate-tensor-memory | FileCheck %s

// Two buffers that are in use together lie side by side, and a later one takes their place.
// CHECK-LABEL: @lifetimes(
// CHECK-NEXT:    %[[ALL:.+]] = gpu.tensor_reserve 32
// CHECK:         gpu.tensor_alloc in %[[ALL]] :
// CHECK:         gpu.tensor_alloc in %[[ALL]] {column = 2 : i32}
// CHECK:         gpu.tensor_alloc in %[[ALL]] :
// CHECK:         gpu.tensor_release %[[ALL]]
// CHECK-NEXT:    return
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @lifetimes(%x: !F) {
  %first = gpu.tensor_alloc : !T
  %second = gpu.tensor_alloc : !T
  gpu.tensor_store %x, %first : (!F, !T) -> ()
  gpu.tensor_store %x, %second : (!F, !T) -> ()
  %third = gpu.tensor_alloc : !T
  gpu.tensor_store %x, %third : (!F, !T) -> ()
  return
}

// -----

// CHECK-LABEL: @unused(
// CHECK-NEXT:    return
func.func @unused() {
  return
}
