// RUN: despina-opt %s --annotate-accesses --assign-layouts --allocate-shared --insert-barriers | FileCheck %s --check-prefix=CHECK
// RUN: despina-opt %s --general --annotate-accesses --assign-layouts --allocate-shared --insert-barriers | FileCheck %s --check-prefixes=CHECK,GENERAL

// Both accesses stay coalesced, and only the data between them is converted, once. The
// conversion's own barrier orders them.
// CHECK-LABEL: @transpose(
// CHECK:         tile.load
// CHECK-NOT:     tile.barrier
// CHECK:         gpu.convert_layout {{.*}}xf32
// CHECK-NOT:     gpu.convert_layout
// CHECK-NOT:     tile.barrier
// CHECK:         tile.store
!P = tensor<4096x!tile.ptr<f32>>
func.func @transpose(%in: !tile.ptr<f32> {tile.divisibility = 16}, %out: !tile.ptr<f32> {tile.divisibility = 16}) {
  %i = tile.iota : tensor<4096xi32>
  %ins = tile.splat %in : !P
  %sources = tile.offset %ins, %i : !P, tensor<4096xi32>
  %x = tile.load %sources : tensor<4096xf32>
  %square = tile.reshape %x : tensor<4096xf32> -> tensor<64x64xf32>
  %turned = tile.permute %square [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  %y = tile.reshape %turned : tensor<64x64xf32> -> tensor<4096xf32>
  %outs = tile.splat %out : !P
  %targets = tile.offset %outs, %i : !P, tensor<4096xi32>
  tile.store %targets, %y : tensor<4096xf32>
  return
}

// -----

// Different arguments need a barrier only if the launcher cannot check that they are disjoint.
// The same argument always does.
// CHECK-LABEL: @ordering(
// CHECK:         tile.load
// GENERAL-NEXT:  tile.barrier
// CHECK-NEXT:    tile.store
// CHECK-NEXT:    tile.barrier
// CHECK-NEXT:    tile.load
func.func @ordering(%in: !tile.ptr<f32>, %out: !tile.ptr<f32>, %copy: !tile.ptr<f32>) {
  %x = tile.load %in : f32
  tile.store %out, %x : f32
  %y = tile.load %out : f32
  tile.store %copy, %y : f32
  return
}
