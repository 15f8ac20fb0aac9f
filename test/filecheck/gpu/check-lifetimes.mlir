// RUN: not despina-opt %s --check-lifetimes 2>&1 | FileCheck %s

// CHECK: this buffer takes the place of the one from an earlier iteration
!Ring = !gpu.buffer<1 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @two_at_once(%first: !Ring, %n: i32) {
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> !Ring : i32 {
    %new = gpu.alloc : !Ring loc("kernel.py":3:1)
    gpu.keep_alive %old : (!Ring) -> ()
    scf.yield %new : !Ring
  }
  return
}
