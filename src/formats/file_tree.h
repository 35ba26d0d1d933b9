// A folder, an archive or a single file, seen as one list of files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/files.h"

namespace lockstep {

/// A file on disk, or a stretch of one, such as a member of an archive.
struct File {
  std::string name;    ///< Below the root, with '/' between folders.
  std::string holder;  ///< The file on disk that holds the bytes. Not a path, which takes several times the memory.
  int64_t offset = 0;  ///< Where the bytes start in the holder.
  int64_t size = 0;
  uint64_t stamp = 0;  ///< Changes when the file does; a key for caches.

  /// Whether `list_files` takes it for an image. That goes by its ending. Only if no file has an image's ending, .npy
  /// files count too, and DICOM files that have no ending.
  bool is_image = false;

  /// A broken link gives an empty file that cannot be read.
  static File on_disk(const fs::path& path, std::string name);

  [[nodiscard]] std::string read() const;
};

/// Whether a file is DICOM, although its name does not end in .dcm.
bool is_unnamed_dicom(const File& file);

/// The files at or under `root`, sorted by name. Hidden files, those that file managers leave, and the files of
/// lockstep's own runs are not listed.
std::vector<File> list_files(const fs::path& root);

}  // namespace lockstep
