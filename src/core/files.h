// Reading, durable writing and locking of files. Every failure names the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

namespace fs = std::filesystem;

/// An open file descriptor. Failing to read is an InputError; failing to write is an Error.
class OpenFile {
 public:
  enum class Mode : uint8_t { kRead, kReplace, kAppend };

  OpenFile(fs::path path, Mode mode);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] std::string read(int64_t offset, int64_t count) const;
  void write(std::string_view bytes) const;
  void truncate(int64_t size) const;
  void sync() const;

  /// Takes the exclusive lock, which lasts until the file is closed or the process ends. False if it is taken.
  [[nodiscard]] bool try_lock() const;
  void lock() const;

 private:
  void check(bool succeeded) const;

  fs::path path_;
  Mode mode_;
  int descriptor_;
};

std::string read_file(const fs::path& path);

/// The whole lines of a growing file from `offset` on, which is moved past them. None if the file is not there.
std::vector<std::string> read_new_lines(const fs::path& path, int64_t& offset);

/// Writes and syncs `bytes`. Use it inside a folder that is later published.
void write_file(const fs::path& path, std::string_view bytes);

/// The name under which `path` is written until it is whole.
fs::path partial_path(const fs::path& path);

/// Has `write` make a file or folder under its partial name, then renames it. `path` is whole or as it was.
void publish(const fs::path& path, const std::function<void(const fs::path&)>& write);
void publish_file(const fs::path& path, std::string_view bytes);

/// Gives a file that never changes a second name; or, where the file system has no hard links, a copy.
void link_file(const fs::path& from, const fs::path& to);

/// The path of cache entry `name`, made by `write` if it is missing. Of several processes, one makes it.
fs::path cached(const std::string& name, const std::function<void(const fs::path&)>& write);

}  // namespace lockstep
