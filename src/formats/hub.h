// Files of models on the Hugging Face Hub, through the cache that Hugging Face's own libraries use.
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

  /// The file, downloaded unless it is cached. Empty if the model has no such file. Of several processes, one
  /// downloads.
  [[nodiscard]] std::optional<fs::path> fetch(const std::string& file) const;

 private:
  [[nodiscard]] std::string commit() const;

  std::string repository_, revision_;
  fs::path folder_;
};

}  // namespace lockstep
