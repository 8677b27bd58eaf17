# Read by find_package(ulna). It defines ulna::ulna, the shared library, and ulna::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/ulna-targets.cmake")
