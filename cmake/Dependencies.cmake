# The small libraries, from the system. scripts/system-packages installs them.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(core_libraries REQUIRED IMPORTED_TARGET yaml-cpp tomlplusplus libxxhash)
pkg_check_modules(format_libraries REQUIRED IMPORTED_TARGET
  libjpeg libpng libtiff-4 libwebp libexif stb libarchive pugixml openslide)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(cli_libraries REQUIRED IMPORTED_TARGET CLI11)

# Debian's RDKit has no CMake config.
find_path(rdkit_headers GraphMol/ROMol.h PATH_SUFFIXES rdkit REQUIRED)
add_library(rdkit INTERFACE IMPORTED)
target_include_directories(rdkit INTERFACE ${rdkit_headers})
target_link_libraries(rdkit INTERFACE RDKitSmilesParse RDKitGraphMol RDKitRDGeneral)

# GDCM's CMake config fails unless all of its programs and bindings are installed too.
find_path(gdcm_headers gdcmPixmapReader.h PATH_SUFFIXES gdcm-3.0 gdcm-3.2 REQUIRED)
add_library(gdcm INTERFACE IMPORTED)
target_include_directories(gdcm INTERFACE ${gdcm_headers})
target_link_libraries(gdcm INTERFACE gdcmMSFF gdcmDSED gdcmCommon)

# protozero is only headers, and has no pkg-config file.
find_path(protozero_headers protozero/pbf_reader.hpp REQUIRED)
add_library(protozero INTERFACE IMPORTED)
target_include_directories(protozero INTERFACE ${protozero_headers})

# The torch wheel holds Gloo's code but not the headers that c10d includes. Only declarations are taken from here.
find_path(gloo_headers gloo/context.h REQUIRED)

find_program(ccache ccache)
if(ccache)
  # Depend mode spares a run of the preprocessor over LibTorch's headers. Precompiled headers need the sloppiness.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${ccache})
endif()
