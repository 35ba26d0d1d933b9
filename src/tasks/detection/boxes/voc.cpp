// Reads Pascal VOC, which has one XML file per image. An image is found by the name of its XML file, because the
// `filename` and `path` in that file are often stale.
#include <pugixml.hpp>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "formats/image/image.h"
#include "tasks/detection/boxes/annotations.h"

namespace lockstep::detection {
namespace {

/// Reads a box's rotation in degrees, which CVAT keeps among an object's attributes.
double rotation_of(const pugi::xml_node& object) {
  for (const pugi::xml_node& attribute : object.child("attributes").children("attribute")) {
    if (attribute.child_value("name") == std::string_view("rotation")) {
      return attribute.child("value").text().as_double();
    }
  }
  return object.child("rotation").text().as_double();
}

std::vector<LabelledBox> read_voc_objects(const pugi::xml_node& annotation, const BoxReading& reading) {
  const auto origin = static_cast<double>(reading.voc_origin);
  std::vector<LabelledBox> boxes;
  for (const pugi::xml_node& object : annotation.children("object")) {
    const auto edge = [&](const char* name) {
      const std::string text = object.child("bndbox").child_value(name);
      const auto value = parse_number<double>(text);
      if (value && std::isfinite(*value)) return *value;
      throw InputError("object {} needs a number as bndbox/{}, but has '{}'", boxes.size() + 1, name, text);
    };

    const double left = edge("xmin") - origin;
    const double top = edge("ymin") - origin;
    const std::string name = object.child_value("name");
    if (name.empty()) throw InputError("object {} has no name", boxes.size() + 1);

    // In VOC both edges are pixels of the object, so a box whose edges are equal is still one pixel across.
    double width = edge("xmax") - left;
    double height = edge("ymax") - top;
    if (width == 0 && !reading.legacy) width = 1;
    if (height == 0 && !reading.legacy) height = 1;

    boxes.push_back({.name = name,
                     .box = {left, top, width, height},
                     .difficult = object.child("difficult").text().as_bool(),
                     .rotation = rotation_of(object)});
  }
  return boxes;
}

/// Reads the boxes and the stated size of `image` from a parsed XML file, or else sets its `problem`.
void read_voc_document(const File& file, const pugi::xml_document& document, const pugi::xml_parse_result& parsed,
                       const BoxReading& reading, AnnotatedImage& image) {
  try {
    if (!parsed) throw InputError("it is not valid XML at byte {}: {}", parsed.offset, parsed.description());
    image.boxes = read_voc_objects(document.child("annotation"), reading);

    const pugi::xml_node size = document.child("annotation").child("size");
    if (!reading.legacy) {
      image.stated_size = {size.child("width").text().as_int(), size.child("height").text().as_int()};
    }
  } catch (const InputError& error) {
    image.problem = fmt::format("{}: {}", file.name, error.what());
  }
}

/// Returns the name by which ImageSets lists an image: the XML file's path below Annotations/, or else its stem.
std::string voc_name(const File& xml) {
  constexpr std::string_view kFolder = "/annotations/";
  const fs::path path = fs::path("/" + xml.name).replace_extension();
  const size_t at = lowercase(path.string()).rfind(kFolder);
  return at == std::string::npos ? path.filename().string() : path.string().substr(at + kFolder.size());
}

/// For each folder that holds an ImageSets folder, the split of each name that ImageSets/Main lists.
using VocImageSets = std::map<std::string, std::map<std::string, Split>>;

/// Notes `split` for each name in the file `list`, which belongs to `folder`, unless an earlier list had the name.
void add_image_set(const File& list, const std::string& folder, Split split, bool is_trainval, VocImageSets& sets) {
  for (const std::string& line : read_lines(list)) {
    const std::string stem = has_image_extension(line) ? fs::path(line).replace_extension().string() : line;
    const Split listed = sets[folder].try_emplace(stem, split).first->second;
    if (!is_trainval && listed != split) {
      throw InputError("{} lists {}, which is in the {} split too", list.name, stem, name_of(listed));
    }
  }
}

VocImageSets read_image_sets(const std::vector<File>& files) {
  VocImageSets sets;
  // trainval.txt is read in a second pass, and counts only for the images that no other list has.
  for (const bool is_trainval : {false, true}) {
    for (const File& file : files) {
      const size_t at = lowercase(file.name).rfind("imagesets/main/");
      const std::string list = lowercase(fs::path(file.name).stem().string());
      if (at == std::string::npos || is_trainval != (list == "trainval")) continue;
      if (const auto split = split_named(list)) add_image_set(file, file.name.substr(0, at), *split, is_trainval, sets);
    }
  }
  return sets;
}

/// Reports the images that have no XML file. If ImageSets lists the dataset's images, the others are no part of it, and
/// get only a warning.
void note_bare_images(const std::vector<File>& files, const std::set<std::string>& paired_stems, bool are_listed,
                      Annotations& found) {
  std::vector<std::string> bare;
  for (const File& file : files) {
    if (file.is_image && !paired_stems.contains(lowercase(fs::path(file.name).stem().string()))) {
      bare.push_back(file.name);
    }
  }

  if (!are_listed) {
    for (const std::string& name : bare) {
      found.unread.push_back({name, "it has no XML file; if it shows no objects, give it one that lists none"});
    }
  } else if (!bare.empty()) {
    warn("leaving out {} with no XML file: {}", counted(std::ssize(bare), "image"), list_some(bare, 3));
  }
}

}  // namespace

Annotations read_voc(const fs::path& /*root*/, const std::vector<File>& files, const BoxReading& reading) {
  const ImageIndex index(files);
  VocImageSets sets = read_image_sets(files);  // Each name is removed when its XML file is found.
  Annotations found;
  std::vector<std::string> unlisted;
  std::set<std::string> paired;

  for (const File& file : files) {
    if (!has_ending(file, ".xml")) continue;

    const std::string text = file.read();
    pugi::xml_document document;
    const auto parsed = document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
    if (parsed && !document.child("annotation")) continue;  // It is some other XML.

    // Only the XML file's folders guide the search, since its own name may look like a split's. If the search fails, it
    // is repeated for a message that names the file.
    const std::string stem = voc_name(file);
    const fs::path folder = fs::path(file.name).parent_path();
    const FoundImage place = index.find(stem, folder / ".xml", /*any_ending=*/true);
    AnnotatedImage image{.file = place.file, .problem = place.problem};
    if (!image.problem.empty()) image.problem = index.find(stem, file.name, /*any_ending=*/true).problem;
    paired.insert(lowercase(fs::path(stem).filename().string()));

    // ImageSets outranks the names of the folders.
    image.split = split_in_path(folder);
    const auto set = std::ranges::find_if(sets, [&](const auto& entry) { return file.name.starts_with(entry.first); });
    if (set != sets.end()) {
      const auto listed = set->second.extract(stem);
      if (!listed) {
        unlisted.push_back(file.name);
        continue;
      }
      image.split = listed.mapped();
    }

    read_voc_document(file, document, parsed, reading, image);
    found.images.push_back(std::move(image));
  }
  if (paired.empty()) return found;

  // Report whatever lacks its partner.
  mark_shared_images(found.images);
  for (const auto& [folder, stems] : sets) {
    for (const auto& [stem, split] : stems) {
      found.images.push_back(
          {.file = {folder + stem}, .split = split, .problem = "ImageSets lists it, but it has no XML file"});
    }
  }
  if (!unlisted.empty()) {
    warn("leaving out {} that ImageSets/Main does not list: {}", counted(std::ssize(unlisted), "annotation"),
         list_some(unlisted, 3));
  }
  note_bare_images(files, paired, /*are_listed=*/!sets.empty(), found);
  return found;
}

}  // namespace lockstep::detection
