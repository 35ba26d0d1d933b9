#include "formats/file_tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <span>

#include "core/cache.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/threads.h"
#include "formats/archive.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

bool is_litter(const std::string& name) {
  static const std::set<std::string> kLitter{"__macosx", "thumbs.db", "desktop.ini", "@eadir"};
  return (name.starts_with('.') && name != "..") || kLitter.contains(lowercase(name));
}

/// What reading the folders alone shows.
struct Listing {
  std::vector<File> files;  ///< With only their names and holders.
  uint64_t key = 0;         ///< Changes when a file is added, removed or renamed, or a folder is touched.
};

/// Follows links, except those back into a folder that is being walked.
void walk(const fs::path& folder, const std::string& prefix, std::set<fs::path> above, Listing& listing) {
  if (!above.insert(fs::canonical(folder)).second) return;
  listing.key += File::on_disk(folder, {}).stamp;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (is_litter(name)) continue;
    if (entry.is_directory()) {
      walk(entry.path(), prefix + name + "/", above, listing);
    } else if (!entry.is_other()) {
      listing.files.push_back({prefix + name, entry.path()});
      listing.key += hash_bytes(listing.files.back().name);
    }
  }
}

/// Asking a file system about each of very many files is slow, so then the answers for the images among them are kept.
std::vector<File> list_folder(const fs::path& root) {
  constexpr size_t kWorthCaching = 20'000;
  Listing listing;
  walk(root, "", {}, listing);
  std::vector<File>& files = listing.files;
  std::ranges::sort(files, {}, &File::name);
  std::vector<std::pair<int64_t, uint64_t>> known(files.size());
  const bool many = files.size() >= kWorthCaching;
  if (many) {
    const size_t size = std::span(known).size_bytes();
    read_file(cached("listing-1-" + to_hex(listing.key), [&](const fs::path& path) {
      parallel_each(std::ssize(files), usable_cores(), [&](int64_t i) {
        const File file = File::on_disk(files[i].holder, {});
        known[i] = {file.size, file.stamp};
      });
      write_file(path, {reinterpret_cast<const char*>(known.data()), size});
    })).copy(reinterpret_cast<char*>(known.data()), size);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (many && has_image_extension(files[i].name)) {
      std::tie(files[i].size, files[i].stamp) = known[i];
    } else {
      files[i] = File::on_disk(files[i].holder, files[i].name);
    }
  }
  return files;
}

}  // namespace

File File::on_disk(const fs::path& path, std::string name) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  const std::string state =
      fmt::format("{} {} {}.{} {}.{}", fs::absolute(path).string(), status.st_size, status.st_mtim.tv_sec,
                  status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  return {std::move(name), path, 0, status.st_size, hash_bytes(state)};
}

std::string File::read() const { return OpenFile(holder, OpenFile::Mode::kRead).read(offset, size); }

std::vector<File> list_files(const fs::path& root) try {
  if (!fs::exists(root)) throw InputError("{} does not exist", root.string());
  if (fs::is_directory(root)) return list_folder(root);
  std::vector<File> files;
  if (is_archive(root)) {
    files = list_archive(root);
    std::erase_if(files, [](const File& file) { return std::ranges::any_of(split_words(file.name, "/"), is_litter); });
  } else {
    files.push_back(File::on_disk(root, root.filename().string()));
  }
  std::ranges::sort(files, {}, &File::name);
  return files;
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
}

}  // namespace lockstep
