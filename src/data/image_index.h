// Finds the images that annotation files name, wherever under a root they lie.
#pragma once

#include <map>

#include "formats/file_tree.h"

namespace lockstep {

struct FoundImage {
  File file;            ///< Has only a name if there is a `problem`.
  std::string problem;  ///< Why it was not found; empty if it was.
};

class ImageIndex {
 public:
  explicit ImageIndex(const std::vector<File>& files);
  ImageIndex(const ImageIndex&) = delete;
  ImageIndex& operator=(const ImageIndex&) = delete;
  ~ImageIndex() = default;

  /// Finds the image that the annotation file `near` means by `wanted`, which is a path or, with `any_ending`, a path
  /// without its extension. If there is none, or several fit equally well, the result has a `problem`.
  [[nodiscard]] FoundImage find(std::string wanted, const std::string& near, bool any_ending) const;

 private:
  [[nodiscard]] const std::vector<const File*>& candidates(const std::string& stem, const std::string& wanted,
                                                           const std::string& near) const;

  std::vector<File> images_;
  std::map<std::string, std::vector<const File*>> by_stem_;
  // Frames of many videos may share a stem. Those are also listed under "FOLDER/STEM", for each folder above them.
  std::map<std::string, std::vector<const File*>> by_folder_and_stem_;
};

}  // namespace lockstep
