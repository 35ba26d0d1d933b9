#include "core/cache.h"

#include <unistd.h>

#include "core/error.h"
#include "core/hash.h"
#include "core/lock.h"

namespace lockstep {
namespace {

fs::path default_cache_folder() {
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return fs::path(folder) / "lockstep";
  if (const char* folder = std::getenv("HOME")) return fs::path(folder) / ".cache/lockstep";
  throw InputError("there is no home folder for the cache; set LOCKSTEP_CACHE");
}

/// Returns the cache's folder, and makes it if it is missing.
fs::path open_cache_folder() {
  const char* named = std::getenv("LOCKSTEP_CACHE");
  fs::path folder = named != nullptr ? named : default_cache_folder();

  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) throw InputError("cannot make the cache {}: {}; set LOCKSTEP_CACHE", folder.string(), error.message());

  // A folder that the user made and named keeps its permissions, since it may hold other things.
  if (is_new || named == nullptr) fs::permissions(folder, fs::perms::owner_all, error);
  return folder;
}

fs::path entry_path(const std::string& name) {
  return open_cache_folder() / fmt::format("{}-user{}", name, ::geteuid());
}

void make_private(const fs::path& path) {
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove);
  if (!fs::is_directory(path)) return;
  for (const auto& entry : fs::directory_iterator(path)) make_private(entry.path());
}

bool matches_checksum(const fs::path& entry, const fs::path& checksum) try {
  return read_file(checksum) == to_hex(checksum_of(entry));
} catch (const std::runtime_error&) {
  return false;  // One of the two is missing.
}

}  // namespace

fs::path cached(const std::string& name, const std::function<void(const fs::path&)>& write) {
  fs::path entry = entry_path(name);
  const fs::path checksum = entry.string() + ".xxh3";
  if (matches_checksum(entry, checksum)) return entry;

  // Another process may make the entry while this one waits for the lock.
  FileLock turn(entry.string() + ".lock");
  turn.lock();
  if (matches_checksum(entry, checksum)) return entry;

  const ScratchFolder scratch(partial_path(entry));
  const fs::path made = scratch.path() / "entry";
  write(made);
  make_private(made);

  publish_file(checksum, to_hex(checksum_of(made)));
  fs::remove_all(entry);
  fs::rename(made, entry);
  return entry;
}

bool is_cached(const std::string& name) try {
  const fs::path entry = entry_path(name);
  return matches_checksum(entry, entry.string() + ".xxh3");
} catch (const InputError&) {
  return false;  // There is no cache.
}

}  // namespace lockstep
