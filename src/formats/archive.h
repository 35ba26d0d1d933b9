// Tar, zip and compressed files, through libarchive. Nothing is ever unpacked under a name that an archive chose.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/file_tree.h"

namespace lockstep {

/// Whether the name is that of a tar (compressed or not), a zip or an npz.
bool is_archive(const fs::path& path);

/// The regular files of an archive. A plain tar is read in place; any other is unpacked once into the cache.
std::vector<File> list_archive(const fs::path& path);

/// The members of a zip in memory, by name. Refuses to unpack more than `most_bytes`.
std::map<std::string, std::string> read_zip(std::string_view bytes, size_t most_bytes);

/// The contents of a file, without the gzip, bzip2, xz or zstd compression that it may have.
std::string read_uncompressed(const File& file);

}  // namespace lockstep
