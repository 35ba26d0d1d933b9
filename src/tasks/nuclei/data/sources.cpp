#include "tasks/nuclei/data/sources.h"

#include <fmt/ranges.h>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/split_names.h"
#include "formats/image/image.h"

namespace lockstep::nuclei {
namespace {

constexpr int64_t kPanNukeChannels = 6, kMostClasses = 255;

enum class Role : uint8_t { kImages, kInstances, kMasks, kLabels, kClasses, kTypes };

bool is_npy(const File& file) { return lowercase(file.name).ends_with(".npy"); }

/// What a file holds, and the rest of its path, by which it finds its partners.
struct Naming {
  explicit Naming(const File& file) {
    static const std::map<std::string, Role> kRoles{
        {"images", Role::kImages}, {"image", Role::kImages},        {"img", Role::kImages},
        {"imgs", Role::kImages},   {"instances", Role::kInstances}, {"inst", Role::kInstances},
        {"labels", Role::kLabels}, {"lab", Role::kLabels},          {"masks", Role::kMasks},
        {"mask", Role::kMasks},    {"classes", Role::kClasses},     {"types", Role::kTypes}};
    const fs::path path = fs::path(file.name).replace_extension();
    const auto words = split_words(lowercase(path.string()), "/_-. ");
    split = split_in_path(path.parent_path());
    const size_t in_folders = split_words(path.parent_path().string(), "/_-. ").size();
    // Within a folder that says what it holds, a file's name is only a name; but PanNuke has images/fold1/types.npy.
    bool telling = true;
    for (size_t i = 0; i < words.size(); ++i) {
      if (i == in_folders) telling = !role || (is_npy(file) && i + 1 == words.size() && kRoles.contains(words[i]));
      if (const auto found = kRoles.find(words[i]); telling && found != kRoles.end()) {
        role = found->second;
      } else {
        key += words[i] + " ";
      }
      if (i < in_folders || (telling && is_npy(file))) note(words, i);
    }
    if (const auto named = telling && is_npy(file) ? split_in_name(path.filename().string()) : std::nullopt)
      split = named;
  }

  void note(const std::vector<std::string>& words, size_t i) {
    if (words[i].starts_with("fold"))
      fold = parse_number<int64_t>(words[i].size() == 4 && i + 1 < words.size() ? words[i + 1] : words[i].substr(4));
  }

  std::optional<Role> role;
  std::string key;
  std::optional<Split> split;
  std::optional<int64_t> fold;
};

using Partners = std::map<Role, File>;

LabelMap whole_numbers(const Tensor& given, const char* what, int64_t most) {
  const Tensor values = given.to(at::kDouble);
  if (!((values >= 0) & (values <= most) & (values == values.floor())).all().item<bool>())
    throw InputError("its {} must be whole numbers from 0 to {}, but run from {} to {}", what, most,
                     values.min().item<double>(), values.max().item<double>());
  return LabelMap(values);
}

/// [H, W, channels]
Tensor read_values(const File& file) {
  const Tensor values = is_npy(file) ? parse_npy(file.read()).numbers : decode_labels(file.read());
  if (!values.defined() || values.dim() < 2 || values.dim() > 3) throw InputError("a map has one number a pixel");
  return (values.dim() == 2 ? values.unsqueeze(2) : values).to(at::kDouble);
}

/// In a colour image each colour is a nucleus.
LabelMap as_map(const Tensor& values, bool of_ids) {
  const Tensor rgb = values.slice(2, 0, 3);
  const bool grey = (rgb == rgb.narrow(2, 0, 1)).all().item<bool>();
  if (!grey && (!of_ids || rgb.size(2) != 3))
    throw InputError("it has several channels, where a map has the values 0, 1, 2 and so on");
  return whole_numbers(grey ? rgb.select(2, 0) : rgb.matmul(at::tensor({65536.0, 256.0, 1.0}, at::kDouble)),
                       of_ids ? "ids" : "classes", of_ids ? INT32_MAX : kMostClasses);
}

const File* first_of(const Partners& files, std::initializer_list<Role> roles) {
  const auto* role = std::ranges::find_if(roles, [&](Role wanted) { return files.contains(wanted); });
  return role == roles.end() ? nullptr : &files.at(*role);
}

Source from_images(const Partners& files, std::optional<Split> split, const ImageReading& reading) {
  const File &image = files.at(Role::kImages), *ids = first_of(files, {Role::kInstances, Role::kMasks, Role::kLabels});
  const File* classes = first_of(files, {Role::kClasses, Role::kTypes});
  if (classes == nullptr && files.size() > 2) {
    throw InputError("{} has two maps, {} and {}; keep the ids in instances/, and the classes in classes/", image.name,
                     std::next(files.begin())->second.name, files.rbegin()->second.name);
  }
  Source source{image.name, split};
  if (ids == nullptr) source.problem = "it has no map of the same name in instances/";
  source.file = image;
  source.image = [image, reading] { return read_image(image, reading); };
  source.labels = [ids = ids == nullptr ? File{} : *ids, classes = classes == nullptr ? File{} : *classes] {
    Labelling maps = naming(ids.name, [&] {
      const Tensor values = read_values(ids);
      return values.size(2) == 2 && classes.name.empty() ? labelling_of(values) : Labelling{as_map(values, true)};
    });
    if (!classes.name.empty()) maps.classes = naming(classes.name, [&] { return as_map(read_values(classes), false); });
    return maps;
  };
  return source;
}

/// Lizard-Mitosis has a folder a fold, each with its own splits.
bool is_of_another_fold(const Naming& naming, std::optional<int64_t> fold) {
  return naming.fold && naming.split && naming.fold != fold.value_or(0);
}

/// PanNuke's three splits follow from the fold that is trained on.
std::optional<Split> split_of(const Naming& naming, bool pannuke, std::optional<int64_t> fold) {
  if (!naming.fold || naming.split) return naming.split;
  if (!pannuke || naming.fold < 1 || naming.fold > 3) return std::nullopt;
  if (fold.value_or(1) < 1 || fold > 3) throw InputError("data.published_fold: PanNuke has the folds 1, 2 and 3");
  constexpr std::array<std::array<int64_t, 3>, 3> kOrders{{{1, 2, 3}, {2, 1, 3}, {3, 2, 1}}};
  const auto& order = kOrders.at(fold.value_or(1) - 1);
  return kSplits.at(std::ranges::find(order, naming.fold) - order.begin());
}

void add_arrays(const Partners& files, const NpyRows& images, std::optional<int64_t> fold, const ImageReading& reading,
                Sources& found) {
  const File* ids = first_of(files, {Role::kMasks, Role::kLabels, Role::kInstances});
  const std::string& name = images.file().name;
  if (ids == nullptr) throw InputError("{} has no array of labels beside it, such as labels.npy", name);
  const auto labels = std::make_shared<NpyRows>(naming(ids->name, [&] { return NpyRows(*ids); }));
  const std::vector<int64_t>&shape = images.shape(), &theirs = labels->shape();
  if (theirs.size() != 4 || !std::equal(shape.begin(), shape.begin() + 3, theirs.begin()) ||
      (theirs[3] != 2 && theirs[3] != kPanNukeChannels))
    throw InputError("{} is {}, so {} should be [{}, {}, {}, 2]: ids and classes. It is {}", name, shape, ids->name,
                     shape[0], shape[1], shape[2], theirs);
  const auto tissues = files.contains(Role::kTypes)
                           ? naming(name, [&] { return parse_npy(files.at(Role::kTypes).read()).texts; })
                           : std::vector<std::string>(shape[0]);
  if (std::ssize(tissues) != shape[0])
    throw InputError("{} should name the tissue of each of {} tiles", files.at(Role::kTypes).name, shape[0]);
  const bool pannuke = theirs[3] == kPanNukeChannels || (files.contains(Role::kTypes) && Naming(images.file()).fold);
  found.is_pannuke = found.is_pannuke || pannuke;
  const auto split = split_of(Naming(images.file()), pannuke, fold);
  const auto shared = std::make_shared<NpyRows>(images);
  for (int64_t row = 0; row < shape[0]; ++row) {
    found.all.push_back({fmt::format("{}[{}]", name, row), split, tissues[row], shape[1], shape[2], "",
                         [shared, row, reading] { return as_rgb_bytes((*shared)[row], reading); },
                         [labels, row] { return labelling_of((*labels)[row]); }});
  }
}

std::map<std::string, Partners> find_partners(const std::vector<File>& files) {
  std::map<std::string, Partners> groups;
  for (const File& file : files) {
    const Naming name(file);
    if (!name.role || (!is_npy(file) && !has_image_extension(file.name))) continue;
    if (const auto [other, is_new] = groups[name.key].emplace(*name.role, file); !is_new)
      throw InputError("{} and {} could stand for the same thing; remove or rename one", other->second.name, file.name);
  }
  return groups;
}

}  // namespace

Tensor as_rgb_bytes(const Tensor& values, const ImageReading& reading) {
  if (!values.defined() || values.dim() < 2 || values.dim() > 3 ||
      (values.dim() == 3 && (values.size(2) == 2 || values.size(2) > 4)) || values.numel() == 0)
    throw InputError(
        "it is {}, where an image is [height, width] or [height, width, 3]; of a stack, save one plane or a projection",
        values.defined() ? fmt::to_string(values.sizes().vec()) : "text");
  if (values.dim() == 3 && values.size(2) == 4 && !reading.legacy && !is_plain_alpha(values))
    throw InputError("it has 4 channels, and lockstep reads grey or RGB; save the channels to use");

  Tensor rgb = values.dim() == 2 ? values.unsqueeze(2) : values.slice(2, 0, 3);
  if (reading.white_level != kFullWhite && !rgb.is_floating_point()) rgb = to_bytes(rgb, reading.white_level);
  if (rgb.scalar_type() != at::kByte) {
    rgb = rgb.to(at::kFloat);
    const double low = rgb.min().item<double>(), high = rgb.max().item<double>();
    if (std::isnan(low) || low < 0 || high > 255 || (high <= 1 && !rgb.equal(rgb.round())))
      throw InputError(
          "its values should run from 0 to 255, but run from {:.4g} to {:.4g}; if they are whole numbers, set "
          "data.white_level",
          low, high);
    rgb = rgb.round().to(at::kByte);
  }
  return rgb.expand({-1, -1, 3}).contiguous();
}

Tensor read_image(const File& file, const ImageReading& reading, Depth* depth) {
  const std::string bytes = file.read();
  if (is_npy(file)) return as_rgb_bytes(parse_npy(bytes).numbers, reading);
  const Tensor pixels = decode_image(bytes, reading, depth);
  // Storage format 1 left these two kinds out, and its runs go on without them.
  constexpr int kBrightestOf12Bits = 16;
  if (const int brightest = reading.legacy ? pixels.max().item<int>() : 0;
      brightest > 0 && brightest <= kBrightestOf12Bits)
    throw InputError("it is almost black");
  if (reading.legacy && pixels.size(2) == 1 && tiff_facts(bytes).pages > 1) throw InputError("it has several pages");
  return as_rgb_bytes(pixels, reading);
}

Labelling labelling_of(const Tensor& labels) {
  if (labels.size(2) == 2)
    return {whole_numbers(labels.select(2, 0), "ids", INT32_MAX),
            whole_numbers(labels.select(2, 1), "classes", kMostClasses)};
  // Each class has its own ids. Where nuclei overlap, the later class wins.
  Labelling maps{{static_cast<int32_t>(labels.size(0)), static_cast<int32_t>(labels.size(1))}};
  maps.classes = maps.ids;
  for (int32_t label = 1, id = 0; label < kPanNukeChannels; ++label) {
    for (const Region& region : regions_of(whole_numbers(labels.select(2, label - 1), "ids", INT32_MAX))) {
      ++id;
      for (const int32_t pixel : region) std::tie(maps.ids[pixel], maps.classes[pixel]) = std::pair(id, label);
    }
  }
  return maps;
}

Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const ImageReading& reading) {
  const auto groups = find_partners(list_files(root));
  Sources found;
  std::set<int64_t> folds;  // That come with their own splits.

  for (const auto& [key, files] : groups) {
    if (!files.contains(Role::kImages)) {
      found.unread.push_back({files.begin()->second.name, "no image of the same name lies in images/"});
      continue;
    }
    const File& image = files.at(Role::kImages);
    const Naming name(image);
    if (name.fold && name.split) folds.insert(*name.fold);
    if (is_of_another_fold(name, fold)) continue;
    if (const auto rows =
            is_npy(image) ? std::optional(naming(image.name, [&] { return NpyRows(image); })) : std::nullopt;
        rows && rows->shape().size() == 4) {
      add_arrays(files, *rows, fold, reading, found);
    } else {
      found.all.push_back(from_images(files, name.split, reading));
    }
  }
  if (!folds.empty() && !folds.contains(fold.value_or(0)))
    throw InputError("{} has the folds {}; set data.published_fold to one of them", root.string(),
                     fmt::join(folds, ", "));
  if (found.all.empty()) {
    throw InputError(
        "{} has no labelled nuclei. They come as images.npy and labels.npy, or in the folders images/, instances/ and "
        "perhaps classes/",
        root.string());
  }

  parallel_each(std::ssize(found.all), usable_cores(), [&](int64_t i) {
    Source& source = found.all[i];
    try {
      if (source.height > 0 || !source.problem.empty()) return;
      const Tensor pixels = read_image(source.file, reading, &source.depth);
      if (!is_npy(source.file)) source.microns_per_pixel = tiff_facts(source.file.read()).microns_per_pixel;
      std::tie(source.height, source.width) = std::pair(pixels.size(0), pixels.size(1));
    } catch (const InputError& error) {
      source.problem = error.what();
    }
  });
  return found;
}

}  // namespace lockstep::nuclei
