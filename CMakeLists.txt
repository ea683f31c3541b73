# Builds slr_ext._C. setup.py runs this; docs/kernels.md lists the options.
cmake_minimum_required(VERSION 3.24)
project(slr_ext LANGUAGES CXX)

option(SLR_CUDA "Compile the CUDA kernels with CMAKE_CUDA_COMPILER" OFF)
option(SLR_HOST_CHECK "Test build: CUDA sources run on the host, all under ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# Link-time optimisation could move code between instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# cpu*.cpp are compiled once per instruction set, and every other .cpp once.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS csrc/cpu*.cpp)
file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS csrc/*.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS csrc/*.cu)
list(REMOVE_ITEM plain_sources ${simd_sources})

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE csrc)
target_compile_options(settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=fast;-fno-math-errno>")
if(OpenMP_CXX_FOUND)
  target_link_libraries(settings INTERFACE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found, so the CPU kernels will use one thread")
endif()

pybind11_add_module(_C NO_EXTRAS ${plain_sources})
target_link_libraries(_C PRIVATE settings)
set_source_files_properties(csrc/bindings.cpp PROPERTIES COMPILE_OPTIONS -Os)

# Narrowest first: of the copies of a shared inline function, the linker keeps the first.
set(isas baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)

if(SLR_HOST_CHECK)
  # With no instruction-set flags the compiler splits wide vectors, so every width runs anywhere,
  # and no intrinsic hides an access from the sanitizers.
  set(avx2_flags "")
  set(avx512_flags "")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(settings INTERFACE ${sanitizers} -Og -g1)
  target_link_options(settings INTERFACE ${sanitizers})
  target_compile_definitions(settings INTERFACE SLR_WITH_CUDA SLR_CUDA_ON_HOST)
  target_include_directories(_C PRIVATE tests/cuda_on_host)
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  target_sources(_C PRIVATE ${cuda_sources})
elseif(SLR_CUDA)
  enable_language(CUDA)
  target_compile_definitions(settings INTERFACE SLR_WITH_CUDA)
  target_sources(_C PRIVATE ${cuda_sources})
  # A static runtime lets the module import where there is no driver.
  set_target_properties(_C PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()

foreach(isa IN LISTS isas)
  add_library(${isa} OBJECT ${simd_sources})
  target_link_libraries(${isa} PRIVATE settings)
  target_compile_definitions(${isa} PRIVATE SLR_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${${isa}_flags})
  target_link_libraries(_C PRIVATE ${isa})
endforeach()
