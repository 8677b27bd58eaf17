# The OpenCL back end needs only Khronos' headers to build. Its kernels are embedded as text.
find_path(ULNA_OPENCL_HEADERS CL/cl.h CMAKE_FIND_ROOT_PATH_BOTH REQUIRED
  DOC "The folder that holds Khronos' CL/cl.h")

# A link to CL/ alone, so that a cross build sees none of the host's other headers.
set(generated ${PROJECT_BINARY_DIR}/opencl)
file(MAKE_DIRECTORY ${generated})
file(CREATE_LINK ${ULNA_OPENCL_HEADERS}/CL ${generated}/CL SYMBOLIC)
include_directories(SYSTEM ${generated})

set(folder ${PROJECT_SOURCE_DIR}/src/backends/opencl/kernels)
file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*)
add_custom_command(
  OUTPUT ${generated}/sources.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DOUTPUT=${generated}/sources.c
          -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${kernels} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  COMMENT "Embedding the OpenCL kernels")
target_sources(ulna_objects PRIVATE ${generated}/sources.c)
