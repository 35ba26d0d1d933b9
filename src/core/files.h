// Reads files, and writes them so that a crash leaves none half written. Every failure names the path and the cause.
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
  /// `kCreate` fails if the file is there already.
  enum class Mode : uint8_t { kRead, kReplace, kAppend, kCreate };

  OpenFile(fs::path path, Mode mode);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] std::string read(int64_t offset, int64_t count) const;
  void write(std::string_view bytes) const;
  void truncate(int64_t size) const;
  void sync() const;

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Whether `path` still names this very file.
  [[nodiscard]] bool is_at(const fs::path& path) const;

 private:
  void check(bool succeeded) const;

  fs::path path_;
  Mode mode_;
  int descriptor_;
};

std::string read_file(const fs::path& path);

/// Reads the complete lines of a growing file from `offset` on, and moves `offset` past them. A missing file has none.
std::vector<std::string> read_new_lines(const fs::path& path, int64_t& offset);

/// Writes and syncs `bytes`. Use it inside a folder that is later published.
void write_file(const fs::path& path, std::string_view bytes);

/// The name under which `path` is written until it is whole.
fs::path partial_path(const fs::path& path);

/// Writes a file or folder atomically: `write` makes it under its partial name, and it is then renamed to `path`.
void publish(const fs::path& path, const std::function<void(const fs::path&)>& write);
void publish_file(const fs::path& path, std::string_view bytes);

/// Makes a hard link to a file that never changes, or a copy where the file system has no hard links.
void link_file(const fs::path& from, const fs::path& to);

/// A checksum of a file, or of the names and contents of all that is in a folder. To keep it quick, a file of over
/// 256 MiB counts by its size and the time at which it was written.
uint64_t checksum_of(const fs::path& path);

/// A new, empty folder that only this user can enter. It is removed with this object.
class ScratchFolder {
 public:
  explicit ScratchFolder(fs::path path);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace lockstep
