# What the GPU's tests need beyond the usual: a fake driver, the random harness, and Oclgrind.
add_library(fake_driver MODULE ${CMAKE_CURRENT_LIST_DIR}/fake_driver.c)
add_dependencies(gpu_driver_test fake_driver)
target_compile_definitions(gpu_driver_test PRIVATE ULNA_FAKE_DRIVER="$<TARGET_FILE:fake_driver>")
