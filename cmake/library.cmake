# The library, compiled once and linked as libulna.a and libulna.so.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(platform|backends/cpu/kernels)/")
list(APPEND sources ${ULNA_PLATFORM_SOURCES})
foreach(folder ${ULNA_ABSENT_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "/src/${folder}/")
endforeach()
# A back end's options stay in a build that leaves it out.
file(GLOB backend_options src/backends/*/options.c)
list(APPEND sources ${backend_options})
list(REMOVE_DUPLICATES sources)
set_source_files_properties(src/formats/absent.c src/backends/absent.c
  src/runtime/absent.c PROPERTIES
  COMPILE_DEFINITIONS "${ULNA_ABSENT_DEFINITIONS}")

# Adds options, in a release, for the sources that match one pattern and not another.
function(ulna_release_options included excluded)
  list(FILTER sources INCLUDE REGEX "/src/(${included})")
  list(FILTER sources EXCLUDE REGEX "/src/(${excluded})\\.c")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS "$<${ULNA_IS_RELEASE}:${ARGN}>")
endfunction()

# Code that runs once for each model, and in none of its inner loops, is compiled for size. So are
# the reference kernels, but for the products. With sanitizers the readers are not optimized at all,
# which takes longer than it would save.
set(readers "formats/(armnn|onnx|ulna)/|formats/tflite/(rule|overrides)|layers/|builder/")
if(ULNA_SANITIZE)
  ulna_release_options("${readers}|backends/opencl/|quantizer/" "quantizer/(calibrate|covariance|histogram|weights)" -O0)
else()
  string(JOIN "|" cold ${readers} backends/opencl/ quantizer/ passes/ ops/ generate/ graph/
    "backends/cpu/.*(plan|lowering|quantizing|compose|filter_compile|cell_pack|per_channel|hand_over|int16_matmul|phases|overlap_add)\\.c"
    "backends/cpu/(product/(filter|filter_choose|shared_filters)|operators|types|cpu|isa)\\.c"
    "runtime/(compile|device_islands|find_|inspect|instructions|load|model_files|op|origins|pack)"
    "runtime/(partition|plan_|plugin|save|separate|subgraphs|support|transfers|varying)")
  string(JOIN "|" hot "quantizer/(calibrate|covariance|histogram|weights)" generate/sampling "graph/(graph|shape|type)" passes/rewriter
    "ops/(conv|matmul|summation|element|suppression)")
  ulna_release_options("${cold}" "${hot}" -Os)
endif()

# Tables for unwinding the stack would be a twelfth of the library. They stay in the code that leads
# to a user's callback.
set(ULNA_NO_UNWINDING "")
if(NOT ULNA_SANITIZE AND CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  set(ULNA_NO_UNWINDING -fno-asynchronous-unwind-tables -fno-unwind-tables)
  ulna_release_options("formats/|layers/|builder/|passes/|ops/|graph/|backends/(cpu|opencl)/"
    ops/custom ${ULNA_NO_UNWINDING})
endif()

# Tuned for no processor, GCC clears small structs with `rep stos`, whose start is a tenth of the time
# of a very small model. This tuning uses plain stores, and changes no instruction set.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(step_sources ${sources})
  list(FILTER step_sources INCLUDE REGEX "/src/(backends/cpu|runtime)/")
  set_property(SOURCE ${step_sources} APPEND PROPERTY COMPILE_OPTIONS ${ULNA_GNU_FLAG}-mtune=znver2)
endif()

add_library(ulna_objects OBJECT ${sources})
target_include_directories(ulna_objects PUBLIC include src)
target_compile_definitions(ulna_objects PRIVATE ULNA_VERSION="${PROJECT_VERSION}")
set_target_properties(ulna_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  C_VISIBILITY_PRESET hidden)

add_library(ulna_static STATIC $<TARGET_OBJECTS:ulna_objects>)
add_library(ulna_shared SHARED $<TARGET_OBJECTS:ulna_objects>)
foreach(library ulna_static ulna_shared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ulna)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${ULNA_PLATFORM_LIBRARIES})
endforeach()
set_target_properties(ulna_shared PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
# The library's calls to its own public functions are direct.
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  target_compile_options(ulna_objects PRIVATE -fno-semantic-interposition)
  target_link_options(ulna_shared PRIVATE LINKER:-Bsymbolic-functions)
endif()
# Packed relocations are a fortieth of the size. A wheel must also load under an older C library.
if(NOT SKBUILD AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -fPIE -pie LINKER:--fatal-warnings,-z,pack-relative-relocs)
  check_c_source_runs("int x, *volatile p = &x; int main(void) { return p != &x; }" ULNA_PACKS_RELOCATIONS)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  if(ULNA_PACKS_RELOCATIONS)
    target_link_options(ulna_shared PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
endif()
if(WIN32)
  # ulna.lib is the DLL's import library.
  set_target_properties(ulna_static PROPERTIES OUTPUT_NAME ulna_static)
  set_target_properties(ulna_shared PROPERTIES PREFIX "")
elseif(EMSCRIPTEN)
  # It has no shared libraries, and makes an archive of this one too.
  set_target_properties(ulna_shared PROPERTIES OUTPUT_NAME ulna_shared)
endif()

if(ULNA_WITH_CPU)
  include(cmake/kernels.cmake)
endif()
