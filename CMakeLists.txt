cmake_minimum_required(VERSION 3.25)

include(third_party/Toolchain.cmake)
project(Despina LANGUAGES C CXX)

option(DESPINA_TOOLS "Build despina-opt and the unit tests" ON)
option(DESPINA_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
set(DESPINA_PACKAGE_DIR ${PROJECT_SOURCE_DIR}/python/despina
    CACHE PATH "Where a development build puts the extension module")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Hidden symbols let this LLVM share a process with another library's.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld -Wl,--gc-sections -Wl,--exclude-libs,ALL)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # As on x86-64. The evaluator and the simulator must round each operation that they spell out.
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()
if(DESPINA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=vptr -O1 -gline-tables-only)
  add_link_options(-fsanitize=address,undefined -shared-libsan -frtlib-add-rpath)
endif()

include(third_party/Python.cmake)
include(third_party/LLVM.cmake)
include(third_party/Libdevice.cmake)
if(SKBUILD)
  include(third_party/Licences.cmake)
endif()

add_subdirectory(csrc)
if(DESPINA_TOOLS)
  include(third_party/GoogleTest.cmake)
  add_subdirectory(test/unit)
endif()
