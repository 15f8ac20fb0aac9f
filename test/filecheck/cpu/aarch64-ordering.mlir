// target=native processor=armv8.4-a features=+dotprod,+lse,+neon
// RUN: despina-opt %s | FileCheck %s

// Arm reorders accesses that x86 keeps in order, and an emulator on x86 would never show it. What
// a flag announces is read after the flag, and is written before the next flag is.
// CHECK:      ldr w{{[0-9]+}}, [x{{[0-9]+}}]
// CHECK:      dmb ishld
// CHECK:      ldr d{{[0-9]+}},
// CHECK:      str d{{[0-9]+}},
// CHECK:      swpl
func.func @pass_on(%flag: !tile.ptr<i32>, %data: !tile.ptr<f64>) {
  %seen = tile.load %flag {isVolatile} : i32
  %x = tile.load %data : f64
  %y = arith.addf %x, %x : f64
  tile.store %data, %y : f64
  %old = tile.atomic exchange release gpu %flag, %seen : i32
  return
}
