// YOLO: a text file an image, with a line of `class cx cy w h` an object, and perhaps a data.yaml.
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

/// The files of a set, by their path from its root.
class YoloTree {
 public:
  explicit YoloTree(const std::vector<File>& files) {
    for (const File& file : files) files_.emplace(file.name, file);
  }

  /// The file at `path`, or those in the folder there.
  [[nodiscard]] std::vector<File> at(const fs::path& path) const {
    const std::string name = path.lexically_normal().string();
    if (files_.contains(name)) return {files_.at(name)};
    const std::string prefix = name == "." ? "" : (fs::path(name) / "").string();
    std::vector<File> found;
    for (auto next = files_.lower_bound(prefix); next != files_.end() && next->first.starts_with(prefix); ++next)
      found.push_back(next->second);
    return found;
  }

  /// What `entry` names, seen from `base`. Its first folders are dropped one by one until it is found, since sets are
  /// written with the paths of another machine, and by Roboflow with a `../` too many.
  [[nodiscard]] std::vector<File> locate(const fs::path& base, const std::string& entry) const {
    for (auto parts = split_words(entry, "/\\"); !parts.empty(); parts.erase(parts.begin())) {
      if (auto found = at(base / fmt::format("{}", fmt::join(parts, "/"))); !found.empty()) return found;
    }
    return {};
  }

  /// In labels/ where the image is in images/, or else beside it.
  [[nodiscard]] const File* labels_of(const File& image) const {
    const std::string beside = fs::path(image.name).replace_extension(".txt").string();
    const size_t folder = ("/" + lowercase(beside)).rfind("/images/");
    for (const char* name : {"labels", "Labels", ""}) {
      if (*name != '\0' && folder == std::string::npos) continue;
      const auto found = files_.find(*name == '\0' ? beside : std::string(beside).replace(folder, 6, name));
      if (found != files_.end()) return &found->second;
    }
    return nullptr;
  }

 private:
  std::map<std::string, File> files_;
};

LabelledBox read_yolo_line(const std::vector<std::string>& words, std::map<int64_t, std::string>& names, bool named) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    numbers.push_back(parse_number<double>(word).value_or(NAN));
    if (!std::isfinite(numbers.back())) throw InputError("'{}' is not a number", word);
  }
  if (numbers.size() < 5 || numbers.size() % 2 == 0)
    throw InputError("it has {} numbers, where a box has 5 and a polygon 7, 9 or more", numbers.size());
  const int64_t label = std::llround(std::clamp(numbers[0], -1.0, double{kMostYoloClasses}));
  if (static_cast<double>(label) != numbers[0] || label < 0 || (named && !names.contains(label)))
    throw InputError("{} is not one of the classes, which are numbered from 0", words[0]);
  constexpr double kLargestShare = 1.5;
  if (*std::max_element(numbers.begin() + 1, numbers.end()) > kLargestShare)
    throw InputError("its coordinates should be shares of the image's sides, from 0 to 1, not pixels");
  Rectangle box{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]};
  for (size_t axis = 0; axis < 2 && numbers.size() > 5; ++axis) {
    double low = INFINITY, high = -low;
    for (size_t i = 1 + axis; i < numbers.size(); i += 2)
      std::tie(low, high) = std::pair(std::min(low, numbers[i]), std::max(high, numbers[i]));
    std::tie(box.at(axis), box.at(axis + 2)) = std::pair(low, high - low);
  }
  return {.name = names.try_emplace(label, std::to_string(label)).first->second, .box = box, .label = label};
}

std::map<int64_t, std::string> read_names(const Value& names) {
  std::map<int64_t, std::string> by_number;
  for (int64_t i = 0; i < std::ssize(names.items); ++i) {
    const auto number = names.kind == Value::Kind::kMap ? parse_number<int64_t>(names.keys[i]) : i;
    if (!number || names.items[i].text.empty())
      throw InputError("{}: names is a list of class names, or has entries such as '0: cat'",
                       names.items[i].origin.place);
    by_number[*number] = names.items[i].text;
  }
  return by_number;
}

/// The images that one entry of `train`, `val` or `test` stands for: a folder, or a list in a text file.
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
    std::ranges::copy_if(found, std::back_inserter(images),
                         [](const File& file) { return has_image_extension(file.name); });
  }
  return images;
}

/// The one data.yaml, and its name. Darknet has none; its lists stand for one.
std::pair<Value, std::string> find_description(const std::vector<File>& candidates) {
  std::pair<Value, std::string> found, lists;
  for (const File& file : candidates) {
    if (has_ending(file, ".txt") && split_named(fs::path(file.name).stem().string()) && file.size > 0 &&
        std::ranges::any_of(read_lines(file), has_image_extension)) {
      lists.first.set(fs::path(file.name).stem().string(), Value::scalar(file.name, {file.name}));
    }
    const bool fits = (has_ending(file, ".yaml") || has_ending(file, ".yml")) && file.size < 1 << 22;
    const std::string text = fits ? file.read() : "";
    if (text.find("names") == std::string::npos && text.find("nc:") == std::string::npos) continue;
    const Value yaml = read_yaml(text, file.name);
    if (yaml.get("names").items.empty() && yaml.get("nc").text.empty()) continue;
    if (!found.second.empty())
      throw InputError("both {} and {} describe a set; give one of them as data.path", found.second, file.name);
    found = {yaml, file.name};
  }
  return found.second.empty() ? lists : found;
}

/// The images of each split that `yaml` names.
std::vector<AnnotatedImage> described_images(const Value& yaml, const fs::path& base, const YoloTree& tree) {
  std::vector<AnnotatedImage> found;
  std::map<std::string, std::string> entry_by_first_image;
  for (size_t i = 0; i < yaml.keys.size(); ++i) {
    const auto split = split_named(yaml.keys[i]);
    const Value& value = yaml.items[i];
    if (!split || value.kind == Value::Kind::kNull) continue;
    for (const Value& entry : value.kind == Value::Kind::kList ? value.items : std::vector{value}) {
      auto images = listed_images(tree, base, yaml.get("path").text, entry);
      // With enough folders dropped, a path that is not there can turn into another entry's.
      const std::string spelling = (fs::path(entry.text) / "").lexically_normal();
      if (!images.empty() &&
          entry_by_first_image.try_emplace(images[0].name + to_hex(images.size()), spelling).first->second != spelling)
        images.clear();
      const std::string problem = fmt::format("{}: there are no images at '{}', in or below this file's folder",
                                              entry.origin.place, entry.text);
      if (images.empty() && *split != Split::kTest) throw InputError("{}", problem);
      if (images.empty()) warn("{}", problem);
      for (const File& image : images) found.push_back({image, split});
    }
  }
  return found;
}

/// From classes.txt or NAME.names. LabelImg leaves one in each folder.
std::map<int64_t, std::string> read_class_lists(const std::vector<File>& files) {
  std::map<int64_t, std::string> names;
  for (const File& file : files) {
    if (!has_ending(file, ".names") && lowercase(fs::path(file.name).filename().string()) != "classes.txt") continue;
    for (int64_t number = 0; const std::string& name : read_lines(file)) {
      if (const std::string& first = names.try_emplace(number, name).first->second; first != name)
        throw InputError("{} calls class {} '{}', but another list calls it '{}'", file.name, number, name, first);
      ++number;
    }
  }
  return names;
}

std::vector<Unread> find_orphans(const std::vector<File>& files, const YoloTree& tree) {
  std::set<std::string> used, folders;
  for (const File& file : files) {
    const File* labels = has_image_extension(file.name) ? tree.labels_of(file) : nullptr;
    if (labels == nullptr) continue;
    used.insert(labels->name);
    folders.insert(fs::path(labels->name).parent_path());
  }
  std::vector<Unread> orphans;
  for (const File& file : files) {
    if (!has_ending(file, ".txt") || used.contains(file.name) || !folders.contains(fs::path(file.name).parent_path()))
      continue;
    const auto lines = read_words(file);
    if (!lines.empty() && lines[0].size() >= 5 && parse_number<double>(lines[0][0]))
      orphans.push_back({file.name, "it lists objects, but its image is not there"});
  }
  return orphans;
}

}  // namespace

Annotations read_yolo(const fs::path& root, const std::vector<File>& files, const BoxReading& reading) {
  const bool is_description = files.size() == 1 && !fs::is_directory(root) && !is_archive(root);
  const std::vector<File> all = is_description ? list_files(fs::absolute(root).parent_path()) : files;
  const YoloTree tree(all);
  const auto [yaml, source] = find_description(files);
  Annotations found{described_images(yaml, fs::path(source).parent_path(), tree), read_names(yaml.get("names"))};
  for (const File& file : found.images.empty() ? files : std::vector<File>{}) {
    if (has_image_extension(file.name))
      found.images.push_back({file, split_in_path(fs::path(file.name).parent_path())});
  }
  if (std::ranges::none_of(found.images, [&](const auto& image) { return tree.labels_of(image.file) != nullptr; }))
    return {};
  if (found.categories.empty()) found.categories = read_class_lists(all);
  found.unread = find_orphans(all, tree);
  const size_t most_numbers = yaml.get("kpt_shape").items.empty() ? SIZE_MAX : 5;  // Key points follow the box.
  const bool named = !found.categories.empty();
  int64_t without_labels = 0;
  for (AnnotatedImage& image : found.images) {
    image.in_shares = true;
    if (image.file.holder.empty()) image.problem = "it is listed, but it is not there";
    const File* labels = tree.labels_of(image.file);
    without_labels += labels == nullptr ? 1 : 0;
    if (labels == nullptr) continue;
    try {
      for (auto& words : read_words(*labels)) {
        words.resize(std::min(words.size(), most_numbers));
        image.boxes.push_back(read_yolo_line(words, found.categories, named));
      }
    } catch (const InputError& error) {
      image.problem = fmt::format("{}, object {}: {}", labels->name, image.boxes.size() + 1, error.what());
    }
  }
  if (!reading.legacy) refuse_shared_class_names(found, source.empty() ? root.string() : source);
  if (without_labels > 0)
    warn("{} no label file, and so no objects", counted(without_labels, "image has", "images have"));
  return found;
}

}  // namespace lockstep::detection
