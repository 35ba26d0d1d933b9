#include <algorithm>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/image/image.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

struct Picture {
  const File* file;
  std::vector<std::string> folders;
};

bool is_in_split(const Picture& picture) { return !picture.folders.empty() && split_named(picture.folders[0]); }

/// Drops the folders that only wrap the set, as archives usually have, and returns how many they were.
int64_t unwrap(std::vector<Picture>& pictures) {
  const auto wrapped = [&](const Picture& picture) {
    return picture.folders.size() > 1 && picture.folders[0] == pictures[0].folders[0] && !is_in_split(picture);
  };
  int64_t wrappers = 0;
  for (; std::ranges::all_of(pictures, wrapped); ++wrappers) {
    for (Picture& picture : pictures) picture.folders.erase(picture.folders.begin());
  }
  return wrappers;
}

}  // namespace

std::vector<Entry> read_class_folders(const Root& root) {
  std::vector<Picture> pictures;
  std::vector<std::string> others, strays;
  for (const File& file : root.files) {
    if (has_image_extension(file.name)) {
      pictures.push_back({&file, split_words(fs::path(file.name).parent_path().string(), "/")});
    } else {
      others.push_back(file.name);
    }
  }
  if (pictures.empty()) return {};
  const int64_t wrappers = unwrap(pictures);
  if (root.labelled) {  // A licence or a README beside the folders is no lost sample.
    std::erase_if(others, [&](const std::string& name) { return std::ranges::count(name, '/') <= wrappers; });
  }

  const bool has_splits =
      std::ranges::any_of(pictures, [](const Picture& p) { return is_in_split(p) && p.folders.size() > 1; });
  const size_t class_level = has_splits ? 1 : 0;
  std::vector<Entry> entries;
  for (const Picture& picture : pictures) {
    const auto& [file, folders] = picture;
    if (!root.labelled) {
      entries.push_back({{file->name}, {*file}});
    } else if (folders.size() > class_level && is_in_split(picture) == has_splits) {
      entries.push_back({{file->name, split_named(folders[0]).value_or(Split::kTrain), folders[class_level]}, {*file}});
    } else {
      strays.push_back(file->name);
    }
  }
  if (entries.empty()) {
    throw InputError("the images in {} have no classes; put them in a folder a class, such as cats/{}",
                     root.path.string(), fs::path(strays[0]).filename().string());
  }
  if (!strays.empty()) {
    warn("{}: ignoring {} outside any class folder{}: {}", root.path.string(), counted(std::ssize(strays), "image"),
         has_splits ? " of train, val or test" : "", list_some(strays, 3));
  }
  if (!others.empty()) {
    warn("{}: ignoring {} not named like a JPEG, PNG, TIFF, WebP, BMP or GIF: {}", root.path.string(),
         counted(std::ssize(others), "file"), list_some(others, 3));
  }
  return entries;
}

}  // namespace lockstep::classification
