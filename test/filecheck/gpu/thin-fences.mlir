// RUN: despina-opt %s --thin-fences | FileCheck %s

// Nothing reads an atomic value, so the acquire cannot be observed. The release can.
// CHECK-LABEL: @sums(
// CHECK:         tile.atomic add release gpu {{.*}}gpu.one_fence
!F = tensor<512xf32>
func.func @sums(%p: tensor<512x!tile.ptr<f32>>, %x: !F) {
  %old = tile.atomic add acqrel gpu %p, %x : !F
  return
}

// -----

// The last program to arrive learns that the others have.
// CHECK-LABEL: @counts_arrivals(
// CHECK:         tile.atomic add acqrel gpu {{.*}}gpu.one_fence
// CHECK:         tile.atomic add acqrel gpu
// CHECK-NOT:     gpu.one_fence
!F = tensor<512xf32>
func.func @counts_arrivals(%p: tensor<512x!tile.ptr<f32>>, %x: !F, %count: !tile.ptr<i32>,
                           %out: !tile.ptr<i32>) {
  %one = arith.constant 1 : i32
  %old = tile.atomic add acqrel gpu %p, %x : !F
  %arrived = tile.atomic add acqrel gpu %count, %one : i32
  tile.store %out, %arrived : i32
  return
}
