# What the GPU's tests need beyond the usual: two drivers, the random harness, and Oclgrind.
add_library(fake_driver MODULE ${CMAKE_CURRENT_LIST_DIR}/fake_driver.c)
add_dependencies(gpu_driver_test fake_driver)
target_compile_definitions(gpu_driver_test PRIVATE ULNA_FAKE_DRIVER="$<TARGET_FILE:fake_driver>")
add_library(wrapper_driver MODULE ${CMAKE_CURRENT_LIST_DIR}/wrapper_driver.c)
target_include_directories(wrapper_driver
  PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(wrapper_driver PRIVATE ${CMAKE_DL_LIBS})
foreach(test gpu_limits_test gpu_mobile_test)
  add_dependencies(${test} wrapper_driver)
  target_compile_definitions(${test} PRIVATE ULNA_WRAPPER_DRIVER="$<TARGET_FILE:wrapper_driver>")
endforeach()

# One random case of each recipe. Building its programs is the longest test of all, so it starts
# first, and is not repeated under the sanitizers, whose fuzzers reach the same planning code.
set(harness harness_test --backends gpu,ref --threads 1 --cases 0)
set(on_device gpu_decoder_test gpu_device_test gpu_limits_test gpu_mobile_test gpu_sharing_test
  gpu_tiles_test gpu_window_test)
if(NOT ULNA_SANITIZE)
  add_test(NAME gpu_harness COMMAND ${harness})
  set_tests_properties(gpu_harness PROPERTIES COST 1000)
  list(APPEND on_device gpu_harness)
endif()
set(ULNA_TEST_CACHE ${CMAKE_CURRENT_BINARY_DIR}/cache CACHE PATH
  "Where the tests keep OpenCL programs. Builds that share it compile each only once")
# PoCL would compile each kernel twice: for its binary, and again for its launch's sizes.
set(cache XDG_CACHE_HOME=${ULNA_TEST_CACHE} POCL_WORK_GROUP_SPECIALIZATION=0)
# The search for leaks crashes on PoCL's threads. The tests on the fake driver make it instead.
set(leaks LSAN_OPTIONS=detect_leaks=0)
set_tests_properties(${on_device} PROPERTIES ENVIRONMENT "${cache};${leaks}" LABELS slow)

# Sanitizers see nothing of kernels, so running those twice under Oclgrind would add nothing.
if(ULNA_SANITIZE)
  return()
endif()

# Oclgrind interprets kernels and reports races and stray accesses. It has local memory as a GPU
# does, so it runs the tiled kernels, which PoCL does not. If it is not installed, these tests
# fail to open it.
find_library(ULNA_OCLGRIND oclgrind-rt PATH_SUFFIXES oclgrind)
foreach(recipe conv conv_transpose depthwise pool reduce top_k softmax normalize attention
               resize pad gather by_coordinates recurrent determinant detection)
  add_test(NAME gpu_oclgrind_${recipe} COMMAND ${harness} --recipe ${recipe})
  list(APPEND interpreted gpu_oclgrind_${recipe})
endforeach()
add_test(NAME gpu_oclgrind_fusions COMMAND gpu_device_test an_ex*)
add_test(NAME gpu_oclgrind_sharing COMMAND gpu_sharing_test)
add_test(NAME gpu_oclgrind_padding COMMAND gpu_window_test a_matmul*)
list(APPEND interpreted gpu_oclgrind_fusions gpu_oclgrind_sharing gpu_oclgrind_padding)
set_tests_properties(${interpreted} PROPERTIES
  LABELS slow
  ENVIRONMENT "${cache};ULNA_OPENCL_LIBRARY=${ULNA_OCLGRIND};OCLGRIND_DATA_RACES=1"
  FAIL_REGULAR_EXPRESSION "data race;Invalid (read|write|memory);divergence;OCLGRIND FATAL")
