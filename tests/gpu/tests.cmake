# What the GPU's tests need beyond the usual: a fake driver, the random harness, and Oclgrind.
add_library(fake_driver MODULE ${CMAKE_CURRENT_LIST_DIR}/fake_driver.c)
add_dependencies(gpu_driver_test fake_driver)
target_compile_definitions(gpu_driver_test PRIVATE ULNA_FAKE_DRIVER="$<TARGET_FILE:fake_driver>")

# One random case of each recipe.
set(harness harness_test --backends gpu,ref --threads 1 --cases 0)
add_test(NAME gpu_harness COMMAND ${harness})
set(on_device gpu_device_test gpu_tiles_test gpu_harness)
set(cache XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
set_tests_properties(${on_device} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT ${cache})

# Sanitizers see nothing of kernels, and would only report the drivers' leaks. The fake driver is
# what they check the back end with.
if(ULNA_SANITIZE)
  set_tests_properties(${on_device} PROPERTIES DISABLED ON)
  return()
endif()

# Oclgrind interprets kernels and reports races and stray accesses. It has local memory as a GPU
# does, so it runs the tiled kernels, which PoCL does not.
find_library(ULNA_OCLGRIND oclgrind-rt PATH_SUFFIXES oclgrind)
if(ULNA_OCLGRIND)
  foreach(recipe conv depthwise pool reduce top_k softmax normalize attention
                 resize pad gather by_coordinates recurrent)
    add_test(NAME gpu_oclgrind_${recipe} COMMAND ${harness} --recipe ${recipe})
    set_tests_properties(gpu_oclgrind_${recipe} PROPERTIES
      ENVIRONMENT "${cache};ULNA_OPENCL_LIBRARY=${ULNA_OCLGRIND};OCLGRIND_DATA_RACES=1"
      FAIL_REGULAR_EXPRESSION "data race;Invalid (read|write|memory);divergence;OCLGRIND FATAL")
  endforeach()
endif()
