// A lock between processes that works on any file system, including network ones without flock.
#pragma once

#include <optional>
#include <thread>

#include "core/files.h"

namespace lockstep {

/// An exclusive lock on the file at `path`. It lasts until this object or the process ends.
///
/// Where the file system has no locks, the holder makes a lease file beside it and touches that every few seconds.
/// A lease is taken over when its holder is known to be dead, or has not touched it for a minute.
class FileLock {
 public:
  explicit FileLock(const fs::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Takes the lock, or returns false if another process holds it.
  [[nodiscard]] bool try_lock();

  /// Waits for the lock and takes it.
  void lock();

  /// False once the locked file has been removed or replaced, since another process may then lock the new one.
  [[nodiscard]] bool is_held() const;

 private:
  bool try_lease();

  fs::path path_;
  fs::path lease_path_;
  OpenFile file_;
  std::optional<OpenFile> lease_;
  std::jthread renewing_;
};

}  // namespace lockstep
