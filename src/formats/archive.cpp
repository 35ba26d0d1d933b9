#include "formats/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "core/cache.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/json.h"
#include "core/text.h"

namespace lockstep {
namespace {

constexpr size_t kArchiveBlock = 1 << 16;

/// How many bytes an archive of this size may unpack to. The limit keeps a small file from filling the disk.
uint64_t room_for(uint64_t packed_bytes) { return (uint64_t{1} << 30) + 100 * packed_bytes; }

/// Walks over the regular files of an archive.
class ArchiveReader {
 public:
  enum class Format : uint8_t { kZip, kCompressedStream };

  explicit ArchiveReader(const fs::path& path) : name_(path.string()), room_(room_for(fs::file_size(path))) {
    archive_read_support_filter_all(get());
    archive_read_support_format_tar(get());
    archive_read_support_format_zip(get());
    check(archive_read_open_filename(get(), path.c_str(), kArchiveBlock));
  }

  /// Reads bytes in memory. A compressed stream counts as an archive of one file.
  ArchiveReader(std::string name, std::string_view bytes, Format format)
      : name_(std::move(name)), room_(room_for(bytes.size())) {
    if (format == Format::kZip) {
      archive_read_support_format_zip_seekable(get());
    } else {
      archive_read_support_filter_all(get());
      archive_read_support_format_raw(get());
    }
    check(archive_read_open_memory(get(), bytes.data(), bytes.size()));
  }

  /// Moves to the next file. False at the end of the archive.
  bool next() {
    while (check(archive_read_next_header(get(), &entry_)) != ARCHIVE_EOF) {
      constexpr uint64_t kTarHeader = 512;
      // The size that a member claims counts at once, so that a huge one is refused before it is unpacked.
      use_room(kTarHeader + std::max<int64_t>(0, size()));
      if (archive_entry_filetype(entry_) == AE_IFREG || archive_entry_hardlink(entry_) != nullptr) return true;
    }
    return false;
  }

  [[nodiscard]] std::string member() const { return relative_name(archive_entry_pathname(entry_)); }

  /// The earlier member whose contents this one shares; empty if it has its own.
  [[nodiscard]] std::string link_target() const {
    return archive_entry_hardlink(entry_) == nullptr ? "" : relative_name(archive_entry_hardlink(entry_));
  }

  /// Whether the member's bytes lie in the archive as they are, from `offset()`.
  [[nodiscard]] bool in_place() const {
    return archive_filter_code(get(), 0) == ARCHIVE_FILTER_NONE && archive_entry_sparse_count(entry_) == 0 &&
           (archive_format(get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
  }
  [[nodiscard]] int64_t offset() const { return archive_filter_bytes(get(), 0); }
  [[nodiscard]] int64_t size() const { return archive_entry_size(entry_); }

  /// Hands the member's contents to `take`, a block at a time.
  void read(const std::function<void(std::string_view)>& take) {
    room_ += std::max<int64_t>(0, size());  // Its true size takes the place of the one that it claimed.
    while (true) {
      const size_t count = check(archive_read_data(get(), block_.data(), block_.size()));
      if (count == 0) return;
      use_room(count);
      take({block_.data(), count});
    }
  }

 private:
  [[nodiscard]] archive* get() const { return archive_.get(); }

  [[nodiscard]] std::string relative_name(const char* name) const {
    if (name == nullptr) throw InputError("{} has a member whose name cannot be decoded; unpack it first", name_);
    std::string text = name;
    std::ranges::replace(text, '\\', '/');  // Some Windows tools write zips so.
    return fs::path(text).lexically_normal().relative_path().string();
  }

  void use_room(uint64_t bytes) {
    if (bytes > room_)
      throw InputError("{} unpacks to more than 1 GiB plus 100 times its size; if that is right, unpack it first",
                       name_);
    room_ -= bytes;
  }

  int64_t check(int64_t status) {
    const bool is_only_an_odd_name = status == ARCHIVE_WARN && archive_errno(get()) == EILSEQ;
    if (status >= 0 || is_only_an_odd_name) return status;

    const char* cause = archive_error_string(get());
    throw InputError("cannot read {}: {}", name_, cause == nullptr ? "it is damaged or cut short" : cause);
  }

  std::string name_;
  uint64_t room_;  ///< How many more bytes it may unpack to.
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  archive_entry* entry_ = nullptr;
  std::vector<char> block_ = std::vector<char>(kArchiveBlock);
};

/// The offset and size of each member. Of two members with one name the later counts, as when unpacking.
using Extents = std::map<std::string, std::array<int64_t, 2>>;

void add_member(Extents& extents, const ArchiveReader& reader, int64_t offset, int64_t size) {
  const auto target = extents.find(reader.link_target());
  extents[reader.member()] = target == extents.end() ? std::array{offset, size} : target->second;
}

/// Where the members lie in the archive itself. Empty if any of them has to be unpacked.
std::optional<Extents> extents_in_place(const fs::path& path) {
  Extents extents;
  ArchiveReader reader(path);
  while (reader.next()) {
    if (!reader.in_place()) return std::nullopt;
    add_member(extents, reader, reader.offset(), reader.size());
  }
  return extents;
}

/// Writes all members end to end into `folder`/contents, and their extents into `folder`/index.
void unpack(const fs::path& path, const fs::path& folder) {
  fs::create_directory(folder);
  const OpenFile contents(folder / "contents", OpenFile::Mode::kReplace);

  Extents extents;
  ArchiveReader reader(path);
  while (reader.next()) {
    const int64_t offset = contents.size();
    reader.read([&](std::string_view block) { contents.write(block); });
    add_member(extents, reader, offset, contents.size() - offset);
  }
  contents.sync();

  std::string index;
  nlohmann::json::to_cbor(extents, index);
  write_file(folder / "index", index);
}

}  // namespace

bool is_archive(const fs::path& path) {
  const std::string name = lowercase(path.filename().string());
  constexpr std::array kEndings{".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip", ".npz"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

std::vector<File> list_archive(const fs::path& path) {
  const File whole = File::on_disk(path, /*name=*/{});

  fs::path holder = path;
  auto extents = extents_in_place(path);
  if (!extents) {
    const fs::path folder = cached("archive-1-" + to_hex(whole.stamp), [&](const fs::path& to) { unpack(path, to); });
    holder = folder / "contents";
    extents = nlohmann::json::from_cbor(read_file(folder / "index")).get<Extents>();
  }

  std::vector<File> files;
  for (const auto& [name, extent] : *extents) {
    const auto [offset, size] = extent;
    files.push_back(
        {.name = name, .holder = holder, .offset = offset, .size = size, .stamp = hash_bytes(name, whole.stamp)});
  }
  return files;
}

std::map<std::string, std::string> read_zip(std::string_view bytes, size_t most_bytes) {
  std::map<std::string, std::string> members;
  ArchiveReader reader("its zip", bytes, ArchiveReader::Format::kZip);
  while (reader.next()) {
    std::string& contents = members[reader.member()];
    reader.read([&](std::string_view block) {
      if (block.size() > most_bytes) throw InputError("it unpacks to far more than its size");
      most_bytes -= block.size();
      contents += block;
    });
  }
  return members;
}

std::string read_uncompressed(const File& file) {
  const std::string packed = file.read();
  if (packed.empty()) return {};

  const auto unpack_with = [&](const std::function<void(std::string_view)>& take) {
    ArchiveReader reader(file.name, packed, ArchiveReader::Format::kCompressedStream);
    if (reader.next()) reader.read(take);
  };

  // A file that swells far more than text does is measured first, so that one past the limit never fills the memory.
  const size_t most_in_one_pass = (size_t{1} << 24) + 20 * packed.size();
  std::string bytes;
  size_t size = 0;
  unpack_with([&](std::string_view block) {
    size += block.size();
    if (size <= most_in_one_pass) bytes += block;
  });
  if (size <= most_in_one_pass) return bytes;

  bytes.clear();
  bytes.reserve(size);
  unpack_with([&](std::string_view block) { bytes += block; });
  return bytes;
}

}  // namespace lockstep
