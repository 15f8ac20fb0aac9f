// RUN: despina-opt %s --pad-tiles | FileCheck %s

// Only the axis that is summed is filled, and with the zero that keeps a sum of -0.0.
// CHECK-LABEL: @identity(
// CHECK:         %[[ZERO:.+]] = arith.constant -0.0
// CHECK:         gpu.pad %{{.+}}, %[[ZERO]] {{.*}} -> tensor<5x128xf32>
// CHECK-NOT:     arith.select
func.func @identity(%x: tensor<5x96xf32>, %out: tensor<5x!tile.ptr<f32>>) {
  %sum = tile.reduce %x {axis = 1 : i32} : (tensor<5x96xf32>) -> tensor<5xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  tile.store %out, %sum : tensor<5xf32>
  return
}

// -----

// A forward scan meets padding only after every real element.
// CHECK-LABEL: @forward_scan(
// CHECK-NOT:     gpu.pad
func.func @forward_scan(%x: tensor<96xf32>, %out: tensor<96x!tile.ptr<f32>>) {
  %sums = tile.scan %x {axis = 0 : i32} : (tensor<96xf32>) -> tensor<96xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  tile.store %out, %sums : tensor<96xf32>
  return
}

// -----

// K grows to the next whole step of the instruction, not to the next power of two.
// CHECK-LABEL: @short_step(
// CHECK:         tile.dot {{.*}} tensor<64x80xf16>, tensor<80x96xf16> -> tensor<64x96xf32>
!F = tensor<64x96xf32>
func.func @short_step(%a: tensor<64x72xf16>, %b: tensor<72x96xf16>, %acc: !F, %out: tensor<64x96x!tile.ptr<f32>>) {
  %y = tile.dot %a, %b, %acc : tensor<64x72xf16>, tensor<72x96xf16> -> !F
  tile.store %out, %y : !F
  return
}
