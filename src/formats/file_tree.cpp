#include "formats/file_tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <span>

#include "core/cache.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/run_files.h"
#include "core/text.h"
#include "core/threads.h"
#include "formats/archive.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

/// Whether this is a hidden file, or one that a file manager leaves behind.
bool is_litter(const std::string& name) {
  static const std::set<std::string> kLitter{"__macosx", "thumbs.db", "desktop.ini", "@eadir"};
  return (name.starts_with('.') && name != "..") || kLitter.contains(lowercase(name));
}

/// What reading the folders shows, without asking about each file.
struct FolderListing {
  std::vector<File> files;  ///< With only their names and holders.
  uint64_t key = 0;         ///< Changes when a file is added, removed or renamed, or a folder is touched.
};

/// Follows links, except those back into a folder that is being walked.
void walk(const fs::path& folder, const std::string& prefix, std::set<fs::path> above, FolderListing& listing) {
  const bool is_new = above.insert(fs::canonical(folder)).second;
  if (!is_new) return;

  listing.key += File::on_disk(folder, /*name=*/{}).stamp;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (is_litter(name) || belongs_to_a_run(folder, name)) continue;
    if (entry.is_directory()) {
      walk(entry.path(), prefix + name + "/", above, listing);
    } else if (!entry.is_other()) {
      listing.files.push_back({.name = prefix + name, .holder = entry.path()});
      listing.key += hash_bytes(listing.files.back().name);
    }
  }
}

struct SizeAndStamp {
  int64_t size = 0;
  uint64_t stamp = 0;
};

/// The size and stamp of each listed file, as they were when this listing was first seen.
std::vector<SizeAndStamp> cached_sizes_and_stamps(const FolderListing& listing) {
  std::vector<SizeAndStamp> entries(listing.files.size());
  const size_t bytes = std::span(entries).size_bytes();

  const fs::path stored = cached("listing-1-" + to_hex(listing.key), [&](const fs::path& path) {
    parallel_each(std::ssize(entries), usable_cores(), [&](int64_t i) {
      const File file = File::on_disk(listing.files[i].holder, /*name=*/{});
      entries[i] = {.size = file.size, .stamp = file.stamp};
    });
    write_file(path, {reinterpret_cast<const char*>(entries.data()), bytes});
  });

  read_file(stored).copy(reinterpret_cast<char*>(entries.data()), bytes);
  return entries;
}

std::vector<File> list_folder(const fs::path& root) {
  FolderListing listing;
  walk(root, /*prefix=*/"", /*above=*/{}, listing);
  std::ranges::sort(listing.files, {}, &File::name);

  // Asking a file system about each of very many files is slow, so the answers for images then come from the cache.
  constexpr size_t kWorthCaching = 20'000;
  const bool use_cache = listing.files.size() >= kWorthCaching;
  const std::vector<SizeAndStamp> known = use_cache ? cached_sizes_and_stamps(listing) : std::vector<SizeAndStamp>();

  for (size_t i = 0; i < listing.files.size(); ++i) {
    File& file = listing.files[i];
    if (use_cache && has_image_extension(file.name)) {
      file.size = known[i].size;
      file.stamp = known[i].stamp;
    } else {
      file = File::on_disk(file.holder, file.name);
    }
  }
  return std::move(listing.files);
}

/// Other programs leave arrays beside images, as caches or as labels, so those count only where there is nothing else.
std::vector<File> with_images_marked(std::vector<File> files) {
  for (File& file : files) file.is_image = has_image_extension(file.name);
  if (std::ranges::any_of(files, &File::is_image)) return files;

  for (File& file : files) file.is_image = lowercase(file.name).ends_with(".npy") || is_unnamed_dicom(file);
  return files;
}

}  // namespace

/// A scanner names its files by a counter, or by an id with dots in it. DICOMDIR is an index of them.
bool is_unnamed_dicom(const File& file) {
  const fs::path name = fs::path(file.name).filename();
  const std::string ending = lowercase(name.extension().string());
  const bool may_be = ending == ".ima" || ending.find_first_not_of(".0123456789") == std::string::npos;
  if (!may_be || name == "DICOMDIR" || file.size < kDicomMarkEnd) return false;

  File start = file;
  start.size = kDicomMarkEnd;
  return starts_like_dicom(start.read());
}

File File::on_disk(const fs::path& path, std::string name) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  const std::string state =
      fmt::format("{} {} {}.{} {}.{}", fs::absolute(path).string(), status.st_size, status.st_mtim.tv_sec,
                  status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  return {.name = std::move(name), .holder = path, .size = status.st_size, .stamp = hash_bytes(state)};
}

std::string File::read() const { return OpenFile(holder, OpenFile::Mode::kRead).read(offset, size); }

std::vector<File> list_files(const fs::path& root) try {
  if (!fs::exists(root)) throw InputError("{} does not exist", root.string());
  if (fs::is_directory(root)) return with_images_marked(list_folder(root));

  std::vector<File> files;
  if (is_archive(root)) {
    files = list_archive(root);
    std::erase_if(files, [](const File& file) { return std::ranges::any_of(split_words(file.name, "/"), is_litter); });
  } else {
    files.push_back(File::on_disk(root, root.filename().string()));
  }
  std::ranges::sort(files, {}, &File::name);
  return with_images_marked(std::move(files));
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
}

}  // namespace lockstep
