// Reads the YOLO format: one text file per image, with one line of `class cx cy w h` per object, and perhaps a
// data.yaml that names the classes and the splits.
#include <cstring>

#include "core/config/value.h"
#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "formats/archive.h"
#include "formats/image/image.h"
#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kMostYoloClasses = 100'000;
constexpr size_t kNumbersPerBox = 5;  // The class and four coordinates.

/// The files of a set, by their path from its root.
class YoloTree {
 public:
  explicit YoloTree(const std::vector<File>& files) {
    for (const File& file : files) files_.emplace(file.name, file);
  }

  /// Returns the file at `path`, or all files below the folder at `path`.
  [[nodiscard]] std::vector<File> at(const fs::path& path) const {
    const std::string name = path.lexically_normal().string();
    if (files_.contains(name)) return {files_.at(name)};

    const std::string prefix = name == "." ? "" : (fs::path(name) / "").string();
    std::vector<File> found;
    for (auto next = files_.lower_bound(prefix); next != files_.end() && next->first.starts_with(prefix); ++next) {
      found.push_back(next->second);
    }
    return found;
  }

  /// Returns the files that `entry` names, relative to `base`. Its first folders are dropped one by one until it is
  /// found, since datasets are written with the paths of another machine, and by Roboflow with one `../` too many.
  [[nodiscard]] std::vector<File> locate(const fs::path& base, const std::string& entry) const {
    for (auto parts = split_words(entry, "/\\"); !parts.empty(); parts.erase(parts.begin())) {
      if (auto found = at(base / fmt::format("{}", fmt::join(parts, "/"))); !found.empty()) return found;
    }
    return {};
  }

  /// Finds an image's label file, or returns null. It lies in labels/ where the image lies in images/, or else beside
  /// it.
  [[nodiscard]] const File* labels_of(const File& image) const {
    const std::string beside = fs::path(image.name).replace_extension(".txt").string();
    const size_t folder = ("/" + lowercase(beside)).rfind("/images/");
    if (folder != std::string::npos) {
      for (const char* name : {"labels", "Labels"}) {
        if (const File* found = find(std::string(beside).replace(folder, std::strlen("images"), name))) return found;
      }
    }
    return find(beside);
  }

 private:
  [[nodiscard]] const File* find(const std::string& name) const {
    const auto found = files_.find(name);
    return found == files_.end() ? nullptr : &found->second;
  }

  std::map<std::string, File> files_;
};

/// Returns the box around a polygon. `numbers` are the class and then x and y of each corner.
Rectangle box_around_polygon(const std::vector<double>& numbers) {
  Rectangle box{};
  for (size_t axis = 0; axis < 2; ++axis) {
    double low = INFINITY;
    double high = -low;
    for (size_t i = 1 + axis; i < numbers.size(); i += 2) {
      low = std::min(low, numbers[i]);
      high = std::max(high, numbers[i]);
    }
    box.at(axis) = low;
    box.at(axis + 2) = high - low;
  }
  return box;
}

/// Reads one object. Unless the classes are `named`, a new class is added to `names` under its number.
LabelledBox read_yolo_line(const std::vector<std::string>& words, std::map<int64_t, std::string>& names, bool named) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    numbers.push_back(parse_number<double>(word).value_or(NAN));
    if (!std::isfinite(numbers.back())) throw InputError("'{}' is not a number", word);
  }
  if (numbers.size() < kNumbersPerBox || numbers.size() % 2 == 0) {
    throw InputError("it has {} numbers, where a box has 5 and a polygon 7, 9 or more", numbers.size());
  }

  const int64_t label = std::llround(std::clamp(numbers[0], -1.0, double{kMostYoloClasses}));
  if (static_cast<double>(label) != numbers[0] || label < 0 || (named && !names.contains(label))) {
    throw InputError("{} is not one of the classes, which are numbered from 0", words[0]);
  }

  constexpr double kLargestShare = 1.5;  // A box may reach a little beyond its image.
  if (*std::max_element(numbers.begin() + 1, numbers.end()) > kLargestShare) {
    throw InputError("its coordinates should be shares of the image's sides, from 0 to 1, not pixels");
  }

  Rectangle box{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]};
  if (numbers.size() > kNumbersPerBox) box = box_around_polygon(numbers);
  const std::string& name = names.try_emplace(label, std::to_string(label)).first->second;
  return {.name = name, .box = box, .label = label};
}

std::map<int64_t, std::string> read_names(const Value& names) {
  std::map<int64_t, std::string> by_number;
  for (int64_t i = 0; i < std::ssize(names.items); ++i) {
    const auto number = names.kind == Value::Kind::kMap ? parse_number<int64_t>(names.keys[i]) : i;
    if (!number || names.items[i].text.empty()) {
      throw InputError("{}: names is a list of class names, or has entries such as '0: cat'",
                       names.items[i].origin.place);
    }
    by_number[*number] = names.items[i].text;
  }
  return by_number;
}

/// Returns the images that one entry of `train`, `val` or `test` stands for: a folder, or a list in a text file. `path`
/// is the value of the key `path`.
std::vector<File> listed_images(const YoloTree& tree, const fs::path& base, const std::string& path,
                                const Value& entry) {
  const std::vector<File> found = tree.locate(base, entry.text.starts_with('/') ? entry.text : path + "/" + entry.text);
  std::vector<File> images;
  if (found.size() == 1 && has_ending(found[0], ".txt")) {
    for (const std::string& line : read_lines(found[0])) {
      std::vector<File> image = tree.locate(fs::path(found[0].name).parent_path(), line);
      if (image.empty()) image = tree.locate(base, line);
      images.push_back(image.size() == 1 ? image[0] : File{line});
    }
  } else {
    std::ranges::copy_if(found, std::back_inserter(images), &File::is_image);
  }
  return images;
}

/// A dataset's data.yaml.
struct YoloDescription {
  Value yaml;
  std::string file;  ///< Empty if there is none.
};

/// Whether a file is a list of images such as Darknet's train.txt.
bool is_image_list(const File& file) {
  return has_ending(file, ".txt") && split_named(fs::path(file.name).stem().string()) && file.size > 0 &&
         std::ranges::any_of(read_lines(file), has_image_extension);
}

/// Reads a file if it is YAML that has `names` or `nc`.
std::optional<Value> read_description(const File& file) {
  constexpr int64_t kMostBytes = 1 << 22;
  const bool is_yaml = has_ending(file, ".yaml") || has_ending(file, ".yml");
  if (!is_yaml || file.size >= kMostBytes) return std::nullopt;

  // Other YAML files are not parsed, so they need not be valid.
  const std::string text = file.read();
  if (text.find("names") == std::string::npos && text.find("nc:") == std::string::npos) return std::nullopt;

  Value yaml = read_yaml(text, file.name);
  if (yaml.get("names").items.empty() && yaml.get("nc").text.empty()) return std::nullopt;
  return yaml;
}

/// Finds the one data.yaml. Darknet has none, so one is made up from its lists of images.
YoloDescription find_description(const std::vector<File>& candidates) {
  YoloDescription found;
  YoloDescription from_lists;
  for (const File& file : candidates) {
    if (is_image_list(file)) {
      from_lists.yaml.set(fs::path(file.name).stem().string(), Value::scalar(file.name, {file.name}));
    }

    const auto yaml = read_description(file);
    if (!yaml) continue;
    if (!found.file.empty()) {
      throw InputError("both {} and {} describe a set; give one of them as data.path", found.file, file.name);
    }
    found = {.yaml = *yaml, .file = file.name};
  }
  return found.file.empty() ? from_lists : found;
}

/// Throws because an entry of a split has no images. For the test split it only warns.
void report_empty_entry(const Value& entry, Split split) {
  const std::string problem =
      fmt::format("{}: there are no images at '{}', in or below this file's folder", entry.origin.place, entry.text);
  if (split != Split::kTest) throw InputError("{}", problem);
  warn("{}", problem);
}

/// The entries of `yaml` that name the images of a split. A split has one entry, or a list of them.
std::vector<std::pair<Split, Value>> split_entries(const Value& yaml) {
  std::vector<std::pair<Split, Value>> entries;
  for (size_t i = 0; i < yaml.keys.size(); ++i) {
    const auto named = split_named(yaml.keys[i]);
    const Value& value = yaml.items[i];
    if (!named || value.kind == Value::Kind::kNull) continue;

    const Split split = *named;
    for (const Value& entry : value.kind == Value::Kind::kList ? value.items : std::vector{value}) {
      entries.emplace_back(split, entry);
    }
  }
  return entries;
}

/// Returns the images of each split that `yaml` names.
std::vector<AnnotatedImage> described_images(const Value& yaml, const fs::path& base, const YoloTree& tree) {
  std::vector<AnnotatedImage> found;
  std::map<std::string, std::string> entry_by_first_image;
  for (const auto& [split, entry] : split_entries(yaml)) {
    auto images = listed_images(tree, base, yaml.get("path").text, entry);

    // With enough folders dropped, a path that is not there can lead to the images of another entry.
    if (!images.empty()) {
      const std::string spelling = (fs::path(entry.text) / "").lexically_normal();
      const std::string key = images[0].name + to_hex(images.size());
      const std::string& first_spelling = entry_by_first_image.try_emplace(key, spelling).first->second;
      if (first_spelling != spelling) images.clear();
    }

    if (images.empty()) report_empty_entry(entry, split);
    for (const File& image : images) found.push_back({.file = image, .split = split});
  }
  return found;
}

/// Reads the names of the classes from classes.txt or NAME.names. LabelImg leaves one in each folder, and all must
/// agree.
std::map<int64_t, std::string> read_class_lists(const std::vector<File>& files) {
  std::map<int64_t, std::string> names;
  for (const File& file : files) {
    if (!has_ending(file, ".names") && lowercase(fs::path(file.name).filename().string()) != "classes.txt") continue;

    int64_t number = 0;
    for (const std::string& name : read_lines(file)) {
      const std::string& first = names.try_emplace(number, name).first->second;
      if (first != name) {
        throw InputError("{} calls class {} '{}', but another list calls it '{}'", file.name, number, name, first);
      }
      ++number;
    }
  }
  return names;
}

/// Finds the label files that have no image.
std::vector<Unread> find_orphans(const std::vector<File>& files, const YoloTree& tree) {
  std::set<std::string> used, folders;
  for (const File& file : files) {
    const File* labels = file.is_image ? tree.labels_of(file) : nullptr;
    if (labels == nullptr) continue;
    used.insert(labels->name);
    folders.insert(fs::path(labels->name).parent_path());
  }

  std::vector<Unread> orphans;
  for (const File& file : files) {
    if (!has_ending(file, ".txt") || used.contains(file.name)) continue;
    if (!folders.contains(fs::path(file.name).parent_path())) continue;

    const auto lines = read_words(file);
    const bool lists_objects = !lines.empty() && lines[0].size() >= kNumbersPerBox && parse_number<double>(lines[0][0]);
    if (lists_objects) orphans.push_back({file.name, "it lists objects, but its image is not there"});
  }
  return orphans;
}

/// Reads the boxes of all of `found.images`, and returns how many of them have no label file.
int64_t read_label_files(const YoloTree& tree, bool has_keypoints, Annotations& found) {
  const bool named = !found.categories.empty();
  int64_t without_labels = 0;
  for (AnnotatedImage& image : found.images) {
    image.in_shares = true;
    if (image.file.holder.empty()) image.problem = "it is listed, but it is not there";

    const File* labels = tree.labels_of(image.file);
    if (labels == nullptr) {
      ++without_labels;
      continue;
    }

    try {
      for (auto& words : read_words(*labels)) {
        if (has_keypoints && words.size() > kNumbersPerBox) words.resize(kNumbersPerBox);  // They follow the box.
        image.boxes.push_back(read_yolo_line(words, found.categories, named));
      }
    } catch (const InputError& error) {
      image.problem = fmt::format("{}, object {}: {}", labels->name, image.boxes.size() + 1, error.what());
    }
  }
  return without_labels;
}

}  // namespace

Annotations read_yolo(const fs::path& root, const std::vector<File>& files, const BoxReading& reading) {
  // If the root is a single file, it is the data.yaml, and the dataset lies in its folder.
  const bool is_description = files.size() == 1 && !fs::is_directory(root) && !is_archive(root);
  const std::vector<File> all = is_description ? list_files(fs::absolute(root).parent_path()) : files;
  const YoloTree tree(all);

  // Take the images that the description names, or else all of them.
  const auto [yaml, source] = find_description(files);
  Annotations found{.images = described_images(yaml, fs::path(source).parent_path(), tree),
                    .categories = read_names(yaml.get("names"))};
  if (found.images.empty()) {
    for (const File& file : files) {
      if (!file.is_image) continue;
      found.images.push_back({.file = file, .split = split_in_path(fs::path(file.name).parent_path())});
    }
  }
  const auto has_labels = [&](const AnnotatedImage& image) { return tree.labels_of(image.file) != nullptr; };
  if (std::ranges::none_of(found.images, has_labels)) return {};

  if (found.categories.empty()) found.categories = read_class_lists(all);
  found.unread = find_orphans(all, tree);
  const bool has_keypoints = !yaml.get("kpt_shape").items.empty();
  const int64_t without_labels = read_label_files(tree, has_keypoints, found);

  if (!reading.legacy) refuse_shared_class_names(found, source.empty() ? root.string() : source);
  if (without_labels > 0) {
    warn("{} no label file, and so no objects", counted(without_labels, "image has", "images have"));
  }
  return found;
}

}  // namespace lockstep::detection
