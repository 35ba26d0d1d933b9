// A fixture for tests of how data is read. It does what `lockstep check` does, on files that a test writes.
#pragma once

#include <gmock/gmock.h>

#include "commands/commands.h"
#include "core/error.h"
#include "support/scratch.h"
#include "tasks/registry.h"

namespace lockstep {

using Overrides = std::vector<std::string>;

/// Matches a function that throws an InputError with these words in its message.
inline auto is_refused_with(const std::string& words) {
  return ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(words));
}

class DataCheck : public ::testing::Test {
 protected:
  explicit DataCheck(Overrides config) : config_(std::move(config)) {}

  /// Writes a file in the scratch folder, and returns its path.
  fs::path write(const std::string& name, std::string_view contents) {
    fs::path path = scratch / name;
    fs::create_directories(path.parent_path());
    write_file(path, contents);
    return path;
  }

  /// What `lockstep check --json` prints for the data at `path`.
  [[nodiscard]] Json check(const fs::path& path, const Overrides& more = {}) const {
    TrainRequest request{.overrides = config_};
    request.overrides.push_back("data.path=" + path.string());
    request.overrides.insert(request.overrides.end(), more.begin(), more.end());
    return check_run({.tasks = all_tasks(), .device = "cpu"}, request, {.quick = true});
  }

  void expect_refusal(const fs::path& path, const std::string& words, const Overrides& more = {}) const {
    EXPECT_THAT([&] { return check(path, more); }, is_refused_with(words));
  }

  Scratch scratch;

 private:
  Overrides config_;
};

}  // namespace lockstep
