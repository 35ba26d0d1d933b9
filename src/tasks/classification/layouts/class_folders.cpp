// Reads images that lie in one folder per class, as torchvision's ImageFolder does, perhaps within one folder per
// split.
#include <map>
#include <set>

#include "core/console.h"
#include "core/text.h"
#include "formats/image/image.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

struct Picture {
  const File* file;
  std::vector<std::string> folders;  ///< The folders on its path, from the root down.
};

/// Drops wrapper folders at depth `level`, which all of these pictures share and archives often add. At depth 0 a
/// wrapper may have any name but a split's. Deeper down it repeats the name of the first folder.
void drop_wrapper_folders(const std::vector<Picture*>& pictures, size_t level) {
  const auto is_wrapped = [&](const Picture* picture) {
    const std::vector<std::string>& folders = picture->folders;
    if (folders.size() <= level + 1 || folders[level] != pictures[0]->folders[level]) return false;
    return level == 0 ? !split_named(folders[0]) : folders[level] == folders[0];
  };
  while (std::ranges::all_of(pictures, is_wrapped)) {
    for (Picture* picture : pictures) picture->folders.erase(picture->folders.begin() + static_cast<ptrdiff_t>(level));
  }
}

/// Drops the folders that wrap the whole dataset, and those that repeat a name, as in `train/train/cat`.
void drop_wrapper_folders(std::vector<Picture>& pictures) {
  std::vector<Picture*> all(pictures.size());
  std::ranges::transform(pictures, all.begin(), [](Picture& picture) { return &picture; });
  drop_wrapper_folders(all, /*level=*/0);

  std::map<std::string, std::vector<Picture*>> by_folder;
  for (Picture* picture : all) {
    if (!picture->folders.empty()) by_folder[picture->folders[0]].push_back(picture);
  }
  for (const auto& [name, members] : by_folder) drop_wrapper_folders(members, /*level=*/1);
}

bool is_given_class(const Root& root, const std::string& name) {
  return root.options.classes && std::ranges::count(*root.options.classes, name) > 0;
}

/// Maps each top-level folder to those of its subfolders that hold pictures.
std::map<std::string, std::set<std::string>> inner_folders(const std::vector<Picture>& pictures) {
  std::map<std::string, std::set<std::string>> inside;
  for (const auto& [file, folders] : pictures) {
    if (folders.size() > 1) inside[folders[0]].insert(folders[1]);
  }
  return inside;
}

/// Whether the top-level folders are splits. A class may be called "train" or "test tube" too, but then its subfolders
/// are its own, while those of a split are classes, which other splits have as well.
bool has_split_folders(const Root& root, const std::vector<Picture>& pictures) {
  const auto inside = inner_folders(pictures);
  const auto is_class = [&](const std::string& name) { return is_given_class(root, name); };

  std::map<std::string, int64_t> occurrences;  // In how many top-level folders each subfolder occurs.
  std::set<std::string> in_splits;
  size_t named_like_splits = 0;
  for (const auto& [name, subfolders] : inside) {
    if (is_class(name) && std::ranges::none_of(subfolders, is_class)) return false;

    for (const std::string& subfolder : subfolders) ++occurrences[subfolder];
    if (split_in_name(name)) {
      ++named_like_splits;
      in_splits.insert(subfolders.begin(), subfolders.end());
    }
  }

  const auto is_shared = [&](const std::string& subfolder) { return occurrences[subfolder] > 1; };
  return named_like_splits > 0 && (named_like_splits == inside.size() || std::ranges::any_of(in_splits, is_shared));
}

/// Notes, licences and sidecar files lie among the images of many sets. Any other file in a class folder may be a
/// sample.
bool may_be_a_sample(const std::string& name) {
  static const std::set<std::string> kNotImages{
      ".txt", ".md",         ".rst", ".pdf", ".html", ".csv", ".tsv",  ".json", ".jsonl", ".xml",   ".yaml",
      ".yml", ".log",        ".ini", ".db",  ".py",   ".sh",  ".xlsx", ".docx", ".cache", ".ipynb", ".xmp",
      ".aae", ".identifier", ".lnk", ".url", ".bak",  ".tfw", ".jgw",  ".pgw",  ".prj",   ".ovr",   ".roi"};
  const std::string file = lowercase(fs::path(name).filename().string());
  return !kNotImages.contains(fs::path(file).extension()) && !file.starts_with("readme") && !file.starts_with("licen");
}

/// Reports the files that are not named like images, but lie as deep in the folders as the images do.
void note_other_files(const Root& root, const std::vector<Entry>& entries) {
  const auto depth_of = [](const std::string& name) { return std::ranges::count(name, '/'); };
  int64_t depth = INT64_MAX;
  for (const Entry& entry : entries) depth = std::min<int64_t>(depth, depth_of(entry.sample.name));

  std::vector<std::string> others;
  for (const File& file : root.files) {
    if (file.is_image || depth_of(file.name) < depth) continue;
    if (root.request.labelled && may_be_a_sample(file.name)) {
      root.listing.unread.push_back({file.name, "it lies in a class folder, but is not named like an image"});
    } else {
      others.push_back(file.name);
    }
  }

  if (!others.empty()) {
    warn("{}: ignoring {} not named like an image: {}", root.path.string(), counted(std::ssize(others), "file"),
         list_some(others, 3));
  }
}

/// Whether a folder beside the classes is one itself, although it is named like a split.
bool is_class_named_like_a_split(const Root& root, const std::string& name) {
  if (root.options.classes) return is_given_class(root, name);
  if (split_named(name) == Split::kTrain) return true;
  throw InputError(
      "{}: the folder '{}' may be a class, or a split whose images have no classes. List the classes in data.classes",
      root.path.string(), name);
}

/// Whether there is nothing to tell classes by: no folders, or only such as `train` and `test`, or `images`.
bool lacks_class_folders(const Root& root, const std::vector<Picture>& pictures) {
  std::set<std::string> names;
  for (const auto& [file, folders] : pictures) {
    if (!folders.empty()) names.insert(folders[0]);
  }

  // Two folders such as `freight_train` and `passenger_train` are classes, since they cannot be different splits.
  std::set<std::optional<Split>> splits;
  std::set<std::vector<std::string>> wordings;
  for (const std::string& name : names) {
    splits.insert(split_in_name(name));
    wordings.insert(words_in_name(name));
  }
  if (wordings.size() > 1 && splits.size() == 1 && !splits.contains(std::nullopt)) return false;

  const auto is_no_class = [&](const std::string& name) {
    const std::vector<std::string> words = words_in_name(name);
    const bool says_images = words.size() == 1 && (words[0] == "images" || words[0] == "imgs");
    return !is_given_class(root, name) && (split_in_name(name) || says_images);
  };
  return std::ranges::all_of(names, is_no_class);
}

/// Throws for a layout such as `fold1/cat` and `fold2/cat`, in which either level may be the classes, unless
/// `data.classes` says which.
void refuse_numbered_parts(const Root& root, const std::vector<Picture>& pictures) {
  const auto is_nested = [](const Picture& picture) { return picture.folders.size() > 1; };
  if (root.options.classes || !std::ranges::all_of(pictures, is_nested)) return;

  const auto inside = inner_folders(pictures);
  const std::string& first = inside.begin()->first;
  const std::set<std::string>& its_folders = inside.begin()->second;
  const auto is_like_the_first = [&](const auto& entry) {
    return words_in_name(entry.first) == words_in_name(first) && std::ranges::includes(its_folders, entry.second);
  };
  if (inside.size() < 2 || its_folders.size() < 2 || split_named(*its_folders.begin())) return;
  if (!std::ranges::all_of(inside, is_like_the_first)) return;

  throw InputError(
      "{}: the classes may be the outer folders, such as '{}', or the inner ones, such as '{}'. For the outer ones, "
      "list them in data.classes. For the inner ones, list the outer folders in data.path",
      root.path.string(), first, *its_folders.begin());
}

/// Returns the sample that a picture is, with its split and class, or nothing if it lies outside any class folder.
std::optional<Sample> sample_in_folders(const Root& root, const Picture& picture, bool has_splits) {
  const std::vector<std::string>& folders = picture.folders;
  if (has_splits) {
    if (folders.size() < 2) return std::nullopt;
    return Sample{.name = picture.file->name, .split = split_in_name(folders[0]), .stratum = folders[1]};
  }

  if (folders.empty()) return std::nullopt;
  if (split_named(folders[0]) && !is_class_named_like_a_split(root, folders[0])) return std::nullopt;

  // Some datasets have their splits within their classes.
  const auto split = folders.size() > 1 ? split_named(folders[1]) : std::nullopt;
  return Sample{.name = picture.file->name, .split = split, .stratum = folders[0]};
}

}  // namespace

std::vector<Entry> read_class_folders(const Root& root) {
  std::vector<Picture> pictures;
  for (const File& file : root.files) {
    if (!file.is_image) continue;
    pictures.push_back({.file = &file, .folders = split_words(fs::path(file.name).parent_path().string(), "/")});
  }
  if (pictures.empty()) return {};

  std::vector<Entry> entries;
  if (!root.request.labelled) {
    for (const Picture& picture : pictures) {
      entries.push_back({.sample = {.name = picture.file->name}, .image = {*picture.file}});
    }
    note_other_files(root, entries);
    return entries;
  }

  drop_wrapper_folders(pictures);
  const bool has_splits = has_split_folders(root, pictures);
  if (!has_splits && lacks_class_folders(root, pictures)) {
    entries = read_any_tables(root);
    if (!entries.empty()) return entries;
    throw InputError(
        "the images in {} have no classes; put them in one folder per class, such as cats/{}, or list them in a "
        "table with the columns path and label",
        root.path.string(), fs::path(pictures[0].file->name).filename().string());
  }

  if (!has_splits) refuse_numbered_parts(root, pictures);

  std::vector<std::string> strays;
  for (const Picture& picture : pictures) {
    if (auto sample = sample_in_folders(root, picture, has_splits)) {
      entries.push_back({.sample = std::move(*sample), .image = {*picture.file}});
    } else {
      strays.push_back(picture.file->name);
    }
  }

  if (!strays.empty()) {
    warn("{}: ignoring {} outside any class folder: {}", root.path.string(), counted(std::ssize(strays), "image"),
         list_some(strays, 3));
  }
  note_other_files(root, entries);
  return entries;
}

}  // namespace lockstep::classification
