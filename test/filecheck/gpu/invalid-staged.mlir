// RUN: not despina-opt %s --verify-staged 2>&1 | FileCheck %s

// At the staged level every decision has been made, and none carried out.

// CHECK: tile.dot has no gpu.instruction
func.func @unchosen(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>) {
  %c = tile.dot %a, %a, %acc : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// -----

// CHECK: tile.load has no channel with a depth
!Pointers = tensor<4x!tile.ptr<f32>>
func.func @no_depth(%p: !Pointers) {
  %x = tile.load %p {gpu.channel = #gpu.channel<copy by producer, depth 0>} : tensor<4xf32>
  return
}

// -----

// CHECK: differs in depth from the copies that share its wait
!Pointers = tensor<4x!tile.ptr<f32>>
func.func @two_depths(%p: !Pointers, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %x = tile.load %p {gpu.channel = #gpu.channel<copy by consumer, depth 2>} : tensor<4xf32>
    %y = tile.load %p {gpu.channel = #gpu.channel<copy by consumer, depth 3>} : tensor<4xf32>
  }
  return
}

// -----

// CHECK: gpu.alloc belongs to the explicit level
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @lowered() {
  %ring = gpu.alloc : !Ring
  return
}
