// Files of models on the Hugging Face Hub, in the cache that Hugging Face's own libraries use.
//
// The cache is read here. Only a download starts Python, which runs huggingface_hub (python/lockstep/hub.py).
#pragma once

#include <optional>
#include <string>

#include "core/files.h"

namespace lockstep {

class HubModel {
 public:
  /// Whether `text` has the form `owner/model`, or `owner/model@revision`.
  static bool is_name(const std::string& text);

  explicit HubModel(const std::string& name);

  /// The file, if the cache has it.
  [[nodiscard]] std::optional<fs::path> cached(const std::string& file) const;

  /// The file, downloaded unless it is cached. Empty if the model has no such file. Of several processes that ask at
  /// once, one downloads.
  [[nodiscard]] std::optional<fs::path> fetch(const std::string& file) const;

 private:
  /// The commit that the revision stood for at the last download.
  [[nodiscard]] std::string commit() const;

  /// Whether the cache has the file, or has noted that the model lacks it.
  [[nodiscard]] bool is_known(const std::string& file) const;

  [[nodiscard]] fs::path cache() const { return folder_.parent_path(); }

  void download(const std::string& file) const;

  std::string repository_;
  std::string revision_;
  fs::path folder_;  ///< This model's part of the cache.
};

}  // namespace lockstep
