// The COCO files at or under one path of the data, and the images that they name.
#pragma once

#include "data/dataset.h"
#include "data/image_index.h"

namespace lockstep {

class CocoRoot {
 public:
  /// `files` are those of `root`, and must outlive this. `elsewhere` is `data.images`.
  CocoRoot(fs::path root, const std::vector<File>& files, std::optional<fs::path> elsewhere);

  /// Whether the root is itself a file. That one is always read, whatever its name and whoever wrote it.
  [[nodiscard]] bool is_one_file() const { return is_one_file_; }

  /// The JSON files, apart from COCO's own for other tasks.
  [[nodiscard]] std::vector<File> candidates() const;

  [[nodiscard]] std::optional<Split> split_of(const File& json) const;

  /// Finds the image that `json` calls `name`: near it, or else in `data.images`. Refuses one that two files describe.
  FoundImage locate(const std::string& name, const File& json);

 private:
  fs::path root_;
  const std::vector<File>& files_;
  std::optional<fs::path> other_root_;
  bool is_one_file_;
  std::optional<ImageIndex> near_, elsewhere_;
  std::map<std::string, std::string> described_by_;
};

}  // namespace lockstep
