// The folder that `eval` and `predict` write to. lockstep replaces only what it wrote there itself, for the same input,
// and what has not been changed since.
#pragma once

#include <set>

#include "core/files.h"

namespace lockstep {

/// A hidden folder within it holds a mark for each result, which gives its input and its checksum.
class ResultFolder {
 public:
  /// With `overwrite`, unchanged results for another input are replaced too.
  ResultFolder(fs::path path, bool overwrite) : path_(std::move(path)), overwrite_(overwrite) {}

  [[nodiscard]] const fs::path& path() const { return path_; }

  void require_replaceable(const std::string& name, const std::string& input) const;

  /// The first of NAME, NAME-2 and so on that is free or holds this input's own unchanged results. No name is given
  /// twice.
  std::string choose_name(const std::string& stem, const std::string& ending, const std::string& input);

  /// Has `fill` write files and folders into an empty folder, and moves them here.
  void write(const std::string& input, const std::function<void(const fs::path&)>& fill) const;

  /// The names of all that lockstep has written here.
  [[nodiscard]] std::vector<std::string> written() const;

  /// Whether this is such a result, for any input, and has not been changed.
  [[nodiscard]] bool is_ours(const std::string& name) const;

  /// Removes such a result, and returns whether there was one.
  [[nodiscard]] bool remove_if_ours(const std::string& name) const;

 private:
  static constexpr const char* kMarks = ".lockstep";

  enum class Holder : uint8_t { kNobody, kSameInput, kOtherInput, kUser };

  [[nodiscard]] Holder holder_of(const std::string& name, const std::string& input) const;
  [[nodiscard]] fs::path mark_of(const std::string& name) const { return path_ / kMarks / name; }

  fs::path path_;
  bool overwrite_;
  std::set<std::string> chosen_;
};

}  // namespace lockstep
