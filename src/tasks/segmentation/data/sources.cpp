#include "tasks/segmentation/data/sources.h"

#include "core/error.h"
#include "core/text.h"
#include "data/coco/coco_root.h"
#include "data/split_names.h"
#include "tasks/segmentation/data/coco_shapes.h"

namespace lockstep::segmentation {
namespace {

using masks::Partners;
using masks::Role;
using masks::Source;

/// A map of classes outranks one of instances, so that a set of nuclei serves as it is.
const File* mask_among(const Partners& files) {
  if (!files.contains(Role::kClasses) && files.contains(Role::kMasks) && files.contains(Role::kLabels)) {
    throw InputError("{} has two masks, {} and {}; remove one, or rename its folder to classes/",
                     files.at(Role::kImages).name, files.at(Role::kMasks).name, files.at(Role::kLabels).name);
  }
  return first_of(files, {Role::kClasses, Role::kMasks, Role::kLabels, Role::kInstances});
}

std::vector<Source> sources_of_arrays(const NpyRows& images, const File* mask, const masks::ImageReader& reader) {
  const std::string& name = images.file().name;
  if (mask == nullptr) throw InputError("{} has no array of masks beside it, such as masks.npy", name);

  const NpyRows maps = naming(mask->name, [&] { return NpyRows(*mask); });
  std::vector<Source> rows = sources_of_rows(images, maps, reader);
  const std::vector<int64_t> wanted{std::ssize(rows), rows[0].height, rows[0].width};
  const size_t axes = maps.shape().size();
  if (axes < 3 || axes > 4 || !std::ranges::equal(wanted, std::span(maps.shape()).first(3))) {
    throw InputError("{} is {}, so {} should be {}. It is {}", name, images.shape(), mask->name, wanted, maps.shape());
  }
  return rows;
}

/// Pascal VOC lists the images that have masks in ImageSets/Segmentation/. Returns the split of each stem.
std::map<std::string, Split> listed_splits(const std::vector<File>& files) {
  std::map<std::string, Split> splits;
  for (const File& file : files) {
    const fs::path path = lowercase(file.name);
    const std::optional<Split> split = split_named(path.stem().string());
    const bool is_list = path.extension() == ".txt" && path.parent_path().string().ends_with("imagesets/segmentation");
    if (!is_list || !split || path.stem() == "trainval") continue;

    const std::string text = file.read();
    for (const std::string& stem : split_words(without_byte_order_mark(text), "\r\n")) {
      if (splits.try_emplace(stem, *split).first->second != *split) {
        throw InputError("{} lists {}, and so does the list of another split", file.name, stem);
      }
    }
  }
  return splits;
}

Sources find_pairs(const std::vector<File>& files, const masks::ImageReader& reader) {
  const std::map<std::string, Split> listed = listed_splits(files);
  Sources found;
  for (const Partners& partners : masks::find_partners(files, vocabulary(), /*legacy=*/false)) {
    if (!partners.contains(Role::kImages)) {
      found.unread.push_back(
          {partners.begin()->second.name, "no image of the same name lies in images/, or beside it"});
      continue;
    }

    const File& image = partners.at(Role::kImages);
    const File* mask = mask_among(partners);
    const std::optional<Split> split = masks::parse_path(image, vocabulary()).split;
    if (const auto stack = reader.open_stack(image)) {
      for (Source& source : sources_of_arrays(*stack, mask, reader)) {
        source.split = split;
        found.all.push_back(std::move(source));
      }
      continue;
    }

    const auto in_list = listed.find(fs::path(image.name).stem());
    if (in_list == listed.end() && !listed.empty() && mask == nullptr) continue;  // It is there for VOC's other tasks.

    Source source{.name = image.name, .split = in_list == listed.end() ? split : in_list->second, .file = image};
    if (mask != nullptr) {
      source.map = *mask;
    } else if (partners.contains(Role::kShapes)) {
      source.geojson = partners.at(Role::kShapes);
    } else {
      source.problem = "it has no mask of the same name in masks/, and no NAME_mask.png or NAME.geojson beside it";
    }
    found.all.push_back(std::move(source));
  }
  return found;
}

void add_coco_sources(const PlainJson& json, const File& file, CocoRoot& coco, std::vector<Source>& sources) {
  const CocoLists lists(json, file);
  std::vector<masks::Drawing> drawings;
  drawings.reserve(lists.images.size());
  for (const CocoEntry& image : lists.images)
    drawings.push_back({.image_size = {image.side("width"), image.side("height")}});

  std::map<size_t, std::string> problems;  // By image.
  for (const auto& [entry, image, category] : lists.annotations) {
    try {
      add_coco_shape(entry, lists.categories.at(category), drawings[image]);
    } catch (const InputError& error) {
      problems.try_emplace(image, error.what());
    }
  }

  for (size_t i = 0; i < drawings.size(); ++i) {
    const FoundImage image = coco.locate(coco_image_name(lists.images[i]), file);
    drawings[i].sort_objects();
    sources.push_back({.name = image.file.name,
                       .split = coco.split_of(file),
                       .problem = image.problem.empty() ? problems[i] : image.problem,
                       .file = image.file,
                       .drawing = std::make_shared<masks::Drawing>(std::move(drawings[i]))});
  }
}

std::vector<Source> find_in_coco(const fs::path& root, const std::vector<File>& files,
                                 const std::optional<fs::path>& elsewhere) {
  CocoRoot coco(root, files, elsewhere);
  std::vector<Source> sources;
  for (const File& file : coco.candidates()) {
    const PlainJson json = read_coco_json(file, /*with_shapes=*/true);
    const bool is_dataset = json.is_object() && json.contains("images") && json.contains("annotations");
    if (is_dataset && !json.value("info", PlainJson()).contains("lockstep"))
      add_coco_sources(json, file, coco, sources);
  }
  return sources;
}

}  // namespace

const masks::Vocabulary& vocabulary() {
  static const masks::Vocabulary kWords = [] {
    masks::Vocabulary words = masks::usual_vocabulary();
    words.insert({{"jpegimages", Role::kImages}, {"segmentationobject", Role::kInstances}, {"label", Role::kLabels}});
    for (const char* word : {"annotations", "annotation", "anno", "ann", "gt", "groundtruth", "seg", "segmentation",
                             "segmentations", "segmentationclass", "trimaps"}) {
      words.emplace(word, Role::kMasks);
    }
    return words;
  }();
  return kWords;
}

Sources find_sources(const fs::path& root, const std::vector<File>& files, const std::optional<fs::path>& elsewhere,
                     const masks::ImageReader& reader) {
  Sources pairs = find_pairs(files, reader);
  const auto labelled = std::ranges::find(pairs.all, "", &Source::problem);

  Sources coco{.all = find_in_coco(root, files, elsewhere)};
  if (coco.all.empty() && labelled != pairs.all.end()) return pairs;
  if (coco.all.empty()) {
    throw InputError(
        "{} has no images with masks. They come in the folders images/ and masks/, as NAME_mask.png or NAME.geojson "
        "beside each image, as images.npy and masks.npy, or with a COCO file of polygons",
        root.string());
  }
  if (labelled == pairs.all.end()) return coco;

  throw InputError("{} has both a COCO file and masks, such as that of {}. Give the COCO file as data.path, or move it",
                   root.string(), labelled->name);
}

}  // namespace lockstep::segmentation
