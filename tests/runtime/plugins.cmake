# The shared objects that extension_test loads, and the call that failure_test makes fail.
add_library(future_plugin MODULE runtime/future_plugin.c)
target_include_directories(future_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(extension_test example_plugin future_plugin)
target_compile_definitions(extension_test PRIVATE
  EXAMPLE_PLUGIN="$<TARGET_FILE:example_plugin>"
  FUTURE_PLUGIN="$<TARGET_FILE:future_plugin>")

target_link_options(failure_test PRIVATE LINKER:--wrap=pthread_create)
