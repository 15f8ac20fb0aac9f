// RUN: despina-opt %s --num-stages=4 --choose-channels | FileCheck %s

// Each load is judged on its own. cp.async can copy the first, but needs 4 aligned bytes at a time.
// CHECK:       [narrow-copy]
// CHECK-LABEL: @one_of_two(
// CHECK:         tile.load %arg0 {gpu.channel = #gpu.channel<copy by consumer, depth 4>
// CHECK:         tile.load %arg1 :
!H = tensor<32x32xf16>
!F = tensor<32x32xf32>
!P = tensor<32x32x!tile.ptr<f16>>
func.func @one_of_two(%aligned: !P, %unaligned: !P, %zero: !F, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %sum = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zero) -> !F : i32 {
    %a = tile.load %aligned {tile.order = array<i32: 1, 0>, tile.vector = array<i64: 1, 8>} : !H
    %b = tile.load %unaligned : !H
    %next = tile.dot %a, %b, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  return
}

// -----

// A producer's channel has the loop's stages. A tile that is read once needs only one.
// CHECK-LABEL: @depths(
// CHECK:         #gpu.channel<tma by producer, depth 1>
// CHECK:         scf.for
// CHECK:           #gpu.channel<tma by producer, depth 4>
#unsettled = #gpu.channel<tma by producer, depth 0>
func.func @depths(%n: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %once = gpu.mapped_read %c0 {map = 0 : i32, axes = array<i32: 0>, gpu.channel = #unsettled}
      : (i32) -> tensor<32xf32>
  scf.for %k = %c0 to %n step %c1 : i32 {
    %each = gpu.mapped_read %k {map = 0 : i32, axes = array<i32: 0>, gpu.channel = #unsettled}
        : (i32) -> tensor<32xf32>
  }
  return
}
