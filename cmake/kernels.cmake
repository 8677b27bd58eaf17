# The table of CPU kernel sets. A set is compiled once, and used where the processor has its features.
#
#   VECTORS   makes a complete set: the files of generic/, over the vector layer in this folder. A
#             file there replaces the generic one of its name.
#   BASE      makes a set that adds to this complete one.
#   FEATURES  are those of platform.h that it needs, and FLAGS let the compiler use them.
#   FILES     are more kernels. Each has a ULNA_FILL of its own name.
#   UNNAMED   says that it is no value of the option `isa`, and comes with the set before it.
include(${CMAKE_CURRENT_LIST_DIR}/kernel_sets.cmake)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  # Every such processor has NEON, so it needs no portable kernels.
  ulna_kernel_set(neon VECTORS neon FEATURES NEON)
  ulna_kernel_set(dotprod BASE neon FEATURES DOTPROD FLAGS -march=armv8.2-a+dotprod
    FILES neon/gemm_dotprod.c neon/gemm_q8_dotprod.c neon/depthwise_i8.c)
  ulna_kernel_set(fp16 UNNAMED BASE neon FEATURES DOTPROD FP16 FLAGS -march=armv8.2-a+fp16
    FILES neon/gemm_f16.c)
  ulna_kernel_set(i8mm BASE neon FEATURES DOTPROD I8MM FLAGS -march=armv8.2-a+dotprod+i8mm
    FILES neon/gemm_i8mm.c neon/gemm_q8_i8mm.c)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL wasm32)
  ulna_kernel_set(simd128 VECTORS wasm)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Few of these lack AVX2, so here size counts for more than the last of the speed.
  ulna_kernel_set(portable VECTORS portable FLAGS "$<${ULNA_IS_RELEASE}:-Os>")
  foreach(file attention binary doubles fourier gemm_compressed gemm_unpacked plain_algebra reduction
      running_sum winograd)
    set_source_files_properties(${ULNA_KERNELS}/generic/${file}.c PROPERTIES COMPILE_DEFINITIONS
      $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,kernels_portable>:ULNA_ROLLED_KERNELS>)
  endforeach()
else()
  ulna_kernel_set(portable VECTORS portable)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(arm|aarch64)" AND CMAKE_SIZEOF_VOID_P EQUAL 4)
  # GCC counts NEON's floats as unsafe, since they flush denormals. It is given no other licence.
  ulna_kernel_set(neon VECTORS armv7 FEATURES NEON FLAGS -march=armv7-a -mfpu=neon
    $<$<C_COMPILER_ID:GNU>:-funsafe-math-optimizations> -fno-associative-math -fno-reciprocal-math
    -fsigned-zeros)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ulna_kernel_set(avx2 VECTORS avx2 FEATURES AVX2 FMA F16C FLAGS -mavx2 -mfma -mf16c
    FILES x86/gemm_q8_pairs.c x86/gemm_byte_pairs.c)
  ulna_kernel_set(avxvnni BASE avx2 FEATURES AVX_VNNI FLAGS -mavxvnni
    FILES x86/gemm_u8_i8.c x86/gemm_q8_vnni.c)
  # Tuned for no processor, GCC keeps a tile's spare addresses in vector registers.
  ulna_kernel_set(avx512bw VECTORS avx512 FEATURES AVX2 FMA F16C AVX512F AVX512BW AVX512DQ AVX512VL
    FLAGS -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl
      -mtune=skylake-avx512 -mprefer-vector-width=512
    FILES x86/gemm_q8_pairs.c x86/winograd_fused.c)
  if(TARGET kernels_avx512bw)
    # clang-tidy sees the same files in avx2, and this vector layer in the sets that add to it.
    set_target_properties(kernels_avx512bw PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  # Few processors with AVX-512 lack VNNI, so there only the tallest of these tiles store their own results.
  set_source_files_properties(${ULNA_KERNELS}/generic/gemm_i16.c ${ULNA_KERNELS}/generic/gemm_i16_i8.c
    PROPERTIES COMPILE_DEFINITIONS $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,kernels_avx512bw>:ULNA_FEW_STORING_TILES>)
  ulna_kernel_set(avx512 BASE avx512bw FEATURES AVX512_VNNI FLAGS -mavx512vnni
    FILES x86/gemm_u8_i8.c x86/gemm_half_strips.c x86/gemm_q8_vnni.c x86/depthwise_vnni.c)
  ulna_kernel_set(avx512vbmi UNNAMED BASE avx512bw FEATURES AVX512_VNNI AVX512_VBMI
    FLAGS -mavx512vbmi FILES x86/look_up_vbmi.c)
  ulna_kernel_set(avx512bf16 UNNAMED BASE avx512bw FEATURES AVX512_VNNI AVX512_BF16
    FLAGS -mavx512bf16 FILES x86/gemm_bf16.c)
  # Only some models can use these, so only their tallest tiles store their own results.
  set_source_files_properties(${ULNA_KERNELS}/x86/gemm_byte_pairs.c ${ULNA_KERNELS}/x86/gemm_bf16.c
    PROPERTIES COMPILE_DEFINITIONS ULNA_FEW_STORING_TILES)
  # These have many tiles, whose inner loops test at their ends already. GCC would copy the others' tests.
  foreach(file generic/gemm_f32 generic/gemm_i16 generic/gemm_i16_i8 x86/gemm_u8_i8 x86/gemm_byte_pairs
      x86/gemm_bf16)
    set_source_files_properties(${ULNA_KERNELS}/${file}.c PROPERTIES COMPILE_OPTIONS
      $<$<C_COMPILER_ID:GNU>:--param=max-loop-header-insns=0>)
  endforeach()
endif()

if(ULNA_MAX_ISA AND NOT ULNA_MAX_ISA IN_LIST ULNA_ISAS)
  message(FATAL_ERROR "ULNA_MAX_ISA is ${ULNA_MAX_ISA}, which is not among ${ULNA_ISAS}")
endif()
ulna_write_kernel_sets(${PROJECT_BINARY_DIR}/kernel_sets ${ULNA_BUILT_KERNEL_SETS})
set_source_files_properties(src/backends/cpu/isa.c PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/kernel_sets)
