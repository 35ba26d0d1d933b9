#include "formats/file_tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "formats/archive.h"

namespace lockstep {
namespace {

bool is_litter(const std::string& name) {
  static const std::set<std::string> kLitter{"__macosx", "thumbs.db", "desktop.ini", "@eadir"};
  return (name.starts_with('.') && name != "..") || kLitter.contains(lowercase(name));
}

/// Follows links, except those back into a folder that is being walked.
void walk(const fs::path& folder, const std::string& prefix, std::set<fs::path> above, std::vector<File>& files) {
  if (!above.insert(fs::canonical(folder)).second) return;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (is_litter(name)) continue;
    if (entry.is_directory()) {
      walk(entry.path(), prefix + name + "/", above, files);
    } else if (!entry.is_other()) {
      files.push_back(File::on_disk(entry.path(), prefix + name));
    }
  }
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
  std::vector<File> files;
  if (fs::is_directory(root)) {
    walk(root, "", {}, files);
  } else if (is_archive(root)) {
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
