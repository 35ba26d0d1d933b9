#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"

namespace lockstep {
namespace {

int open_flags(OpenFile::Mode mode) {
  if (mode == OpenFile::Mode::kRead) return O_RDONLY;
  if (mode == OpenFile::Mode::kCreate) return O_WRONLY | O_CREAT | O_EXCL;
  if (mode == OpenFile::Mode::kAppend) return O_WRONLY | O_CREAT | O_APPEND;
  return O_WRONLY | O_CREAT | O_TRUNC;
}

}  // namespace

OpenFile::OpenFile(fs::path path, Mode mode)
    : path_(std::move(path)), mode_(mode), descriptor_(::open(path_.c_str(), open_flags(mode) | O_CLOEXEC, 0666)) {
  check(descriptor_ >= 0);
}

OpenFile::~OpenFile() { ::close(descriptor_); }

void OpenFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  if (mode_ == Mode::kRead) throw InputError("cannot read {}: {}", path_.string(), cause);
  throw Error("cannot write {}: {}", path_.string(), cause);
}

int64_t OpenFile::size() const {
  struct stat status{};
  check(::fstat(descriptor_, &status) == 0);
  return status.st_size;
}

std::string OpenFile::read(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  for (int64_t done = 0; done < count;) {
    const ssize_t got = ::pread(descriptor_, &bytes[done], count - done, offset + done);
    check(got >= 0);
    if (got == 0) throw InputError("cannot read {}: it ends early", path_.string());
    done += got;
  }
  return bytes;
}

void OpenFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0);
    bytes.remove_prefix(written);
  }
}

void OpenFile::truncate(int64_t size) const { check(::ftruncate(descriptor_, size) == 0); }

void OpenFile::sync() const { check(::fsync(descriptor_) == 0); }

bool OpenFile::is_at(const fs::path& path) const {
  struct stat opened{};
  struct stat named{};
  if (::fstat(descriptor_, &opened) != 0 || ::stat(path.c_str(), &named) != 0) return false;
  return opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

std::string read_file(const fs::path& path) {
  const OpenFile file(path, OpenFile::Mode::kRead);
  return file.read(0, file.size());
}

std::vector<std::string> read_new_lines(const fs::path& path, int64_t& offset) {
  std::ifstream file(path);
  file.seekg(offset);
  std::string text(std::istreambuf_iterator<char>(file), {});

  text.erase(text.rfind('\n') + 1);  // The last line may still be growing.
  offset += std::ssize(text);
  return split_words(text, "\n");
}

void write_file(const fs::path& path, std::string_view bytes) {
  const OpenFile file(path, OpenFile::Mode::kReplace);
  file.write(bytes);
  file.sync();
}

fs::path partial_path(const fs::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".partial");
}

void publish(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path partial = partial_path(path);
  fs::remove_all(partial);

  try {
    write(partial);
    OpenFile(partial, OpenFile::Mode::kRead).sync();
  } catch (...) {
    fs::remove_all(partial);
    throw;
  }

  // The new name is on the disk only once the folder that holds it is synced.
  fs::rename(partial, path);
  OpenFile(fs::absolute(path).parent_path(), OpenFile::Mode::kRead).sync();
}

void publish_file(const fs::path& path, std::string_view bytes) {
  publish(path, [&](const fs::path& partial) { write_file(partial, bytes); });
}

void link_file(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  std::error_code no_link;
  fs::create_hard_link(from, to, no_link);
  if (no_link) publish_file(to, read_file(from));
}

uint64_t checksum_of(const fs::path& path) {
  constexpr uintmax_t kLargestToRead = 256 << 20;
  if (fs::is_directory(path)) {
    uint64_t sum = 0;  // A sum does not depend on the order of the entries.
    for (const auto& entry : fs::directory_iterator(path)) {
      sum += hash_bytes(entry.path().filename().string(), /*seed=*/checksum_of(entry.path()));
    }
    return sum;
  }

  const uintmax_t size = fs::file_size(path);
  if (size <= kLargestToRead) return hash_bytes(read_file(path));
  return hash_bytes(std::to_string(fs::last_write_time(path).time_since_epoch().count()), /*seed=*/size);
}

ScratchFolder::ScratchFolder(fs::path path) : path_(std::move(path)) {
  fs::remove_all(path_);
  if (::mkdir(path_.c_str(), S_IRWXU) != 0) {
    throw Error("cannot write in {}: {}", path_.parent_path().string(), std::generic_category().message(errno));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace lockstep
